"""Measures a model's load time, latency and memory, in a process of its own."""

from __future__ import annotations

import contextlib
import logging
import math
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from armpy.backend.registry import BackendOptions
from armpy.errors import ArmpyError, DeviceError, InputError
from armpy.formats import ModelSource


@attrs.frozen
class Benchmark:
    """What a new process measured. A model with free sizes is planned in its first run."""

    #: The device of each backend that ran layers.
    devices: dict[str, str]
    load_seconds: float
    first_run_seconds: float
    #: Each run after the first.
    run_seconds: tuple[float, ...] = attrs.field(repr=lambda runs: f"<{len(runs)} runs>")
    #: The memory planned for inputs, outputs and what lies between them, without the weights.
    planned_bytes: int
    #: The most host memory that the process held, or None where the system does not tell.
    peak_bytes: int | None

    def percentile(self, percent: float) -> float:
        """The seconds within which this share of the runs ended."""
        return float(np.percentile(self.run_seconds, percent, method="inverted_cdf"))

    @property
    def runs_per_second(self) -> float:
        return len(self.run_seconds) / sum(self.run_seconds)


def benchmark(
    model: ModelSource,
    backends: Sequence[str] | None = None,
    options: BackendOptions = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    seconds: float = 3,
    runs: int | None = None,
) -> Benchmark:
    """Load a model in a new process, and run it for about `seconds`, or exactly `runs` times.

    Inputs that are not given are made up, in these `shapes`. `backends` is an order of preference
    among the ids of installed backends.
    """
    if not 0 < seconds < math.inf:
        raise InputError(f"a benchmark takes a time above 0 seconds, not {seconds}")
    if runs is not None and runs < 1:
        raise InputError(f"a benchmark takes at least 1 run, not {runs}")
    request = pickle.dumps((model, inputs, shapes, backends, options, seconds, runs))
    # Unlike multiprocessing, this does not import the caller's script, and its memory, again.
    command = [sys.executable, "-P", "-m", "armpy.analysis.benchmark_worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert worker.stdin and worker.stdout
        try:
            with contextlib.suppress(EOFError, BrokenPipeError):
                with worker.stdin:
                    worker.stdin.write(request)
                while isinstance(message := pickle.load(worker.stdout), logging.LogRecord):
                    logging.getLogger(message.name).log(message.levelno, message.getMessage())
                if isinstance(message, ArmpyError):
                    raise message
                result: Benchmark = message
                return result
        except KeyboardInterrupt:
            worker.kill()
            raise
    raise DeviceError(f"the benchmark's process ended early, with status {worker.returncode}")
