"""What neighbours cost a run: a long run in another session, and busy processes."""

from __future__ import annotations

import contextlib
import functools
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from compare import cores
from peers import Arrays, Run, onnx_runtime
from speeds import Rows, minilm_file, sentence, summary

import armpy

_SECONDS = 0.5
#: ONNX Runtime's threads spin for a while after a run.
_SETTLING_SECONDS = 0.1


def _mean_seconds(run: Run, x: Arrays) -> float:
    """The mean, because a median would hide the runs that had to wait."""
    time.sleep(_SETTLING_SECONDS)
    times = [time.perf_counter()]
    while times[-1] - times[0] < _SECONDS:
        run(x)
        times.append(time.perf_counter())
    return (times[-1] - times[0]) / (len(times) - 1)


@contextlib.contextmanager
def _running(run: Run, x: Arrays) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            run(x)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextlib.contextmanager
def _busy_processes() -> Iterator[None]:
    """One for each core. Each ends by itself if this process dies."""
    loop = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**5))"
    with contextlib.ExitStack() as stack:
        for _ in range(cores()):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", loop])).kill)
        yield


def _slowdown(run: Run, x: Arrays, neighbour: Callable[[], AbstractContextManager[None]]) -> float:
    alone = _mean_seconds(run, x)
    with neighbour():
        return _mean_seconds(run, x) / alone


def neighbours(rounds: int) -> Rows:
    model = minilm_file()
    runtimes = {
        "armpy": [armpy.load(model, backends=["GpuAcc"]).run for _ in range(2)],
        "ONNX Runtime": [onnx_runtime(model, cores()) for _ in range(2)],
    }
    short, medium, long = sentence(16), sentence(128), sentence(128, batch=32)
    for run, other in runtimes.values():
        run(medium), run(short), other(long)
    beside_session: dict[str, list[float]] = {name: [] for name in runtimes}
    beside_processes: dict[str, list[float]] = {name: [] for name in runtimes}
    for _ in range(rounds):
        for name, (run, other) in runtimes.items():
            long_runs = functools.partial(_running, other, long)
            beside_session[name].append(_slowdown(run, short, long_runs))
            beside_processes[name].append(_slowdown(run, medium, _busy_processes))
    for name, ratios in beside_session.items():
        yield f"MiniLM's slowdown at 1x16 beside a session at 32x128, {name}", summary(ratios)
    for name, ratios in beside_processes.items():
        yield f"MiniLM's slowdown at 1x128 beside a busy process a core, {name}", summary(ratios)
