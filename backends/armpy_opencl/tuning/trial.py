"""Runs a network with given choices, to check it and to time it."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from armpy import InputError, Network, TensorInfo
from armpy.optimizer import Stage
from armpy.optimizer.memory import plan_memory
from armpy.runtime.loaded_network import LoadedStage, WeightCache
from armpy.tensor import Array
from armpy_opencl.device.driver import device_errors
from armpy_opencl.execute.binding import progress
from armpy_opencl.schedule.choices import Choice

if TYPE_CHECKING:
    from armpy_opencl.backend import OpenClBackend

#: A sample repeats a short layer for about this long, so that one wait does not decide it.
_SAMPLE_SECONDS, _MOST_REPEATS = 0.003, 64
#: The error allowed to a float, by its bytes, as a share of the output's largest magnitude.
_TOLERANCES = {2: 1e-2, 4: 2e-4, 8: 1e-10}


class Trial:
    """A network loaded on made-up inputs. A `whole` model gets the memory plan of a real load."""

    def __init__(
        self,
        network: Network,
        backend: OpenClBackend,
        choices: Mapping[str, Choice],
        whole: bool = False,
    ) -> None:
        self.choices, self.whole = dict(choices), whole
        backend = type(backend)(backend.options)  # scheduling leaves state in a backend
        backend.scheduler, backend.tuning = backend.scheduler.with_choices(choices), None
        network = network.copy()
        backend.optimize_subgraph(network)
        memory = plan_memory(network, backend.create_tensor_handle_factory()) if whole else None
        with contextlib.nullcontext() if whole else _without_progress():
            self._stage = LoadedStage(Stage(backend, network, memory), WeightCache())
        self._queue = backend.device.queue
        random = np.random.default_rng(0)
        self._inputs = [
            (handle, _made_up(handle.info, random, whole)) for _, handle in self._stage.inputs
        ]
        self._repeats = 0

    def results(self) -> list[Array]:
        # Fresh memory may still hold the last trial's right answer.
        for _, handle in self._stage.outputs:
            handle.write(np.full(handle.info.shape, 85).astype(handle.info.dtype.numpy))
        self._run(1)
        return [handle.read() for _, handle in self._stage.outputs]

    def seconds(self) -> float:
        """One sample of the time of one run."""
        if not self._repeats:
            self._run(1)  # a driver may finish compiling in the first run
            wanted = math.ceil(_SAMPLE_SECONDS / max(self._run(1), 1e-9))
            # A memory plan overwrites the inputs.
            self._repeats = 1 if self.whole else min(wanted, _MOST_REPEATS)
        return self._run(self._repeats) / self._repeats

    def _run(self, repeats: int) -> float:
        for handle, values in self._inputs:
            handle.write(values)
        with device_errors("time a kernel"):
            self._queue.finish()
            started = time.perf_counter()
            for _ in range(repeats):
                self._stage.run()
            self._queue.finish()
            seconds = time.perf_counter() - started
        if self.whole:  # a read collects the faults of made-up indices, which no real run may meet
            for _, handle in self._stage.outputs:
                with contextlib.suppress(InputError):
                    handle.read()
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


def stores_half(backend: OpenClBackend) -> bool:
    return backend.settings.precision == "float16"


def agree(actual: Array, expected: Array, half: bool = False) -> bool:
    """Integers must be equal. Floats may differ as sums in another order do."""
    if expected.dtype.kind in "iub":
        return np.array_equal(actual, expected)
    tolerance = _TOLERANCES[2 if half else expected.dtype.itemsize]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, rtol=0, atol=tolerance * largest, equal_nan=True)
