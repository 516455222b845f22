"""How many of the machine's processors the backends of this process should keep busy."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")

_limit: int | None = None


def processor_share() -> int:
    """The number of threads that a backend which computes on the host should start.

    It counts the processors that this process may run on, up to a container's CPU quota. On a Dask
    worker it is at most the worker's number of threads, so that the workers do not compete.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, (allowed, _limit, *map(_quota, _control_groups()))), default=1)


def limit_processor_share(processors: int) -> None:
    """Lower the share. A backend whose threads have started already keeps them."""
    global _limit
    _limit = processors


def _control_groups() -> Iterator[Path]:
    """The folders of the Linux control groups that hold this process, and of those above them."""
    with contextlib.suppress(OSError, ValueError):
        groups = {}
        for line in (_PROCESS / "cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                groups["cgroup" if controllers else "cgroup2"] = Path(group)
        for line in (_PROCESS / "mountinfo").read_text(errors="replace").splitlines():
            _, _, _, root, mount, *_, kind, _, _ = line.split(" ")
            if kind in groups:
                # A container's mount may start at its own group, or at one that it cannot name.
                is_below = groups[kind].is_relative_to(root)
                below = groups[kind].relative_to(root) if is_below else Path()
                yield from (mount / each for each in (below, *below.parents))


def _quota(group: Path) -> int | None:
    """The processors' worth of time that a group may use, rounded up; None if it is unlimited."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        with contextlib.suppress(OSError, ValueError):
            allowed, period = map(int, " ".join((group / x).read_text() for x in names).split())
            if allowed > 0 and period > 0:
                return -(-allowed // period)
    return None
