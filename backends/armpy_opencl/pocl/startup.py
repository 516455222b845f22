"""Sets up the process while PoCL starts, which is when it reads its settings and makes threads."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterator, Mapping

from armpy.backend.processor_share import processor_share
from armpy_opencl.pocl.cache_folder import cache_folder, remove_temporary_files
from armpy_opencl.thread_stacks import large_stacks_by_default

#: PoCL renamed the variable in version 4, and its version is unknown until it has started.
_THREAD_COUNTS = ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT")


@contextlib.contextmanager
def starting_pocl() -> Iterator[None]:
    """Surrounds the first listing of devices, and leaves the environment as it found it."""
    variables = {**thread_variables(), "POCL_CACHE_DIR": str(cache_folder())}
    with _default_environment(variables), _interrupts_blocked(), large_stacks_by_default():
        yield
    remove_temporary_files(cache_folder())


def thread_variables() -> dict[str, str]:
    """Pin PoCL's threads if the process has the whole machine, and otherwise limit their number.

    Pinned threads give steadier times. But PoCL pins thread i to processor i, even if the process
    may not run there, and processes that share a machine would all crowd the same processors.
    """
    share, processors = processor_share(), os.cpu_count() or 1
    if share < processors:
        return dict.fromkeys(_THREAD_COUNTS, str(share))
    if any(name in os.environ for name in _THREAD_COUNTS):
        return {}  # PoCL aborts if it has to pin more threads than there are processors
    can_pin = hasattr(os, "sched_getaffinity") and os.sched_getaffinity(0) == set(range(processors))
    return {"POCL_AFFINITY": "1"} if can_pin else {}


@contextlib.contextmanager
def _default_environment(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set the variables that the user has not, without passing them on to later child processes."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Threads that start in this block never see Ctrl-C, nor do the programs that they start.

    A terminal also sends Ctrl-C to the linker that PoCL's threads run, and PoCL aborts if it dies.
    """
    with contextlib.ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        yield
