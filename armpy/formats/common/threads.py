"""Spreads work that needs no GIL, such as reading and hashing files, over some threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from armpy.backend.processor_share import processor_share

_Result = TypeVar("_Result")
#: More threads would only wait for the memory.
_MOST_THREADS = 4


def call_in_threads(
    jobs: Sequence[Callable[[], _Result]], meanwhile: Callable[[], object] = lambda: None
) -> list[_Result]:
    """The jobs' results. The caller's thread calls `meanwhile`, and then waits for them."""
    pool = ThreadPoolExecutor(min(processor_share(), _MOST_THREADS))
    try:
        try:
            jobs = [pool.submit(job).result for job in jobs]
        except RuntimeError:  # no thread can start, as while Python exits
            pool.shutdown(cancel_futures=True)
        meanwhile()
        return [job() for job in jobs]
    finally:
        pool.shutdown(cancel_futures=True)
