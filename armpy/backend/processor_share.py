"""How many of the machine's processors the backends of this process should keep busy."""

from __future__ import annotations

import os

_limit: int | None = None


def processor_share() -> int:
    """The number of threads that a backend which computes on the host should start.

    It counts the processors that this process may run on. On a Dask worker it is at most the
    worker's number of threads, so that the workers of one machine do not compete.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, (allowed, _limit)), default=1)


def limit_processor_share(processors: int) -> None:
    """Lower the share. A backend whose threads have started already keeps them."""
    global _limit
    _limit = processors
