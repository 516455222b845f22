"""Runs a network with given choices, to check it and to time it."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np

from armpy import IBackend, InputError, Network, TensorInfo
from armpy.runtime.subgraph import LoadedSubgraph
from armpy.tensor import Array
from armpy_opencl.cl_api import device_errors
from armpy_opencl.compile.programs import progress
from armpy_opencl.schedule.choices import Choice
from armpy_opencl.schedule.scheduler import Scheduler

#: A sample repeats a short layer for about this long, so that waking the device hardly counts.
_SAMPLE_SECONDS, _MOST_REPEATS = 0.003, 64
#: The error allowed to a float, by its size in bytes, as a share of the output's largest magnitude.
_TOLERANCES = {2: 1e-2, 4: 2e-4, 8: 1e-10}


class TunableBackend(Protocol):
    """What tuning needs of the backend."""

    @property
    def scheduler(self) -> Scheduler: ...

    def forcing(self, choices: Mapping[str, Choice]) -> IBackend:
        """A new backend on the same device, which follows these choices and does not tune."""


class Trial:
    """A network loaded on made-up inputs. A `whole` model shares memory as it does in a session."""

    def __init__(
        self,
        network: Network,
        backend: TunableBackend,
        choices: Mapping[str, Choice],
        whole: bool = False,
    ) -> None:
        self.choices, self.whole = dict(choices), whole
        forced, network = backend.forcing(choices), network.copy()
        forced.optimize_subgraph(network)
        with contextlib.nullcontext() if whole else _without_progress():
            self._subgraph = LoadedSubgraph(network, forced, share_memory=whole)
        self._queue = backend.scheduler.device.queue
        random = np.random.default_rng(0)
        self._inputs = {name: _made_up(x.info, random, whole) for name, x in network.inputs.items()}
        self._repeats = 0

    def results(self) -> list[Array]:
        return list(self._subgraph.run(self._inputs).values())

    def seconds(self) -> float:
        """One sample of the time of one run."""
        if not self._repeats:
            self._time(1)  # a driver may finish compiling in the first run
            wanted = math.ceil(_SAMPLE_SECONDS / max(self._time(1), 1e-9))
            # A whole model may overwrite its inputs, so it cannot run twice on them.
            self._repeats = 1 if self.whole else min(wanted, _MOST_REPEATS)
        return self._time(self._repeats) / self._repeats

    def _time(self, repeats: int) -> float:
        self._subgraph.write_inputs(self._inputs)
        with device_errors("time a kernel"):
            self._queue.finish()
            started = time.perf_counter()
            for _ in range(repeats):
                self._subgraph.start()
            self._queue.finish()
            seconds = time.perf_counter() - started
        if self.whole:
            # Made-up indices may be out of range. Take that error, or a user's run would get it.
            with contextlib.suppress(InputError):
                self._subgraph.read_outputs()
        return seconds


@contextlib.contextmanager
def _without_progress() -> Iterator[None]:
    """A candidate's "kernel 1 of 1" would hide how far the search has come."""
    unwanted = logging.Filter("no such logger")
    progress.addFilter(unwanted)
    try:
        yield
    finally:
        progress.removeFilter(unwanted)


def _made_up(info: TensorInfo, random: np.random.Generator, whole: bool) -> Array:
    dtype = info.dtype.numpy
    values: Array
    if dtype.kind not in "iub":
        values = random.uniform(-1, 1, info.shape)
    elif whole:  # these may be indices or counts
        values = np.ones(info.shape)
    else:
        values = random.integers(*((0, 2) if dtype.kind == "b" else (-128, 128)), info.shape)
    return np.asarray(values).astype(dtype)


def stores_half(backend: TunableBackend) -> bool:
    return backend.scheduler.settings.precision == "float16"


def agree(actual: Array, expected: Array, half: bool = False) -> bool:
    """Integers must be equal. Floats may differ as sums in another order do."""
    if expected.dtype.kind in "iub":
        return np.array_equal(actual, expected)
    tolerance = _TOLERANCES[2 if half else expected.dtype.itemsize]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, rtol=0, atol=tolerance * largest, equal_nan=True)
