"""Gives other threads work that needs no GIL, such as reading, hashing or packing weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from armpy.backend.processor_share import processor_share

_Result = TypeVar("_Result")
#: More threads would only wait for the memory.
MOST_THREADS = 4


def call_in_threads(
    jobs: Sequence[Callable[[], _Result]],
    meanwhile: Callable[[], object],
    threads: int = MOST_THREADS,
) -> list[_Result]:
    """The jobs' results. The caller's thread calls `meanwhile`, and then waits for them."""
    pool = ThreadPoolExecutor(min(processor_share(), threads))
    try:
        try:
            jobs = [pool.submit(job).result for job in jobs]
        except RuntimeError:  # no thread can start, as while Python exits
            pool.shutdown(cancel_futures=True)
        meanwhile()
        return [job() for job in jobs]
    finally:
        pool.shutdown(cancel_futures=True)
