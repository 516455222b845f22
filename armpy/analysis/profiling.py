"""Finds where a model's time goes, layer by layer."""

from __future__ import annotations

import logging
import statistics
import time
import timeit
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from armpy.analysis.operation_counts import counts_by_name
from armpy.analysis.sample_inputs import sample_inputs
from armpy.backend.registry import BackendChoice, BackendOptions, choose_backends
from armpy.errors import InputError
from armpy.formats import ModelSource, read_model
from armpy.runtime.loaded_network import LoadedNetwork
from armpy.runtime.session import Session
from armpy.tensor import Array

_progress = logging.getLogger("armpy.progress")


@attrs.frozen
class LayerTime:
    """The time of one layer on one backend, including the layers that were fused into it.

    Attributes:
        name: The layer's name in the model.
        kind: The kind of layer, or "Copy" for the copies to or from a backend.
        backend: The backend's id.
        seconds: The median time. For a layer that runs in parts, the sum of their medians.
        operations: Two for each multiply-add of a convolution or matrix product. It is 0 for other
            layers, and for one that is split between backends.
        kernels: The names of the kernels that it ran.
    """

    name: str
    kind: str
    backend: str
    seconds: float
    operations: int
    kernels: tuple[str, ...]

    @property
    def gflops(self) -> float | None:
        """Billions of operations a second, or None if the layer counts none."""
        return self.operations / self.seconds / 1e9 if self.operations and self.seconds else None


@attrs.frozen
class Profile:
    """Where a model's time goes, as `profile` measured it.

    Attributes:
        layers: The layers, and the copies to and from each backend, in the order in which they
            start.
        run_seconds: The median time of an ordinary `Session.run`. That may join the layers into one
            launch, and so take less than `total_seconds`.
        devices: The device of each backend that ran layers, by the backend's id.
    """

    layers: tuple[LayerTime, ...] = attrs.field(repr=lambda layers: f"<{len(layers)} layers>")
    run_seconds: float
    devices: dict[str, str]

    @property
    def total_seconds(self) -> float:
        """The sum of the layers' times."""
        return sum(layer.seconds for layer in self.layers)

    def trace(self) -> dict[str, Any]:
        """The layers end to end, on a track for each backend, in Chrome's trace event format."""
        tracks = {backend: number for number, backend in enumerate(self.devices, 1)}
        events: list[dict[str, Any]] = [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": backend}}
            for backend, track in tracks.items()
        ]
        start = 0
        for layer in self.layers:
            nanoseconds = round(layer.seconds * 1e9)  # a viewer drops slices that overlap at all
            events.append(
                {
                    "ph": "X",
                    "name": layer.name,
                    "cat": layer.kind,
                    "pid": 1,
                    "tid": tracks[layer.backend],
                    "ts": start / 1000,
                    "dur": nanoseconds / 1000,
                    "args": {"kernels": ", ".join(layer.kernels), "GFLOP/s": layer.gflops},
                }
            )
            start += nanoseconds + 1
        return {"traceEvents": events}


def profile(
    model: ModelSource,
    backends: BackendChoice = None,
    options: BackendOptions = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    runs: int = 10,
) -> Profile:
    """Time each layer of a model.

    Args:
        model: A path, a file's bytes or a `Network`.
        backends: The backends in order of preference, as for `armpy.load`.
        options: Each backend's options, by its id.
        inputs: Arrays by name. The other inputs are made up, the same way every time.
        shapes: The shape of each made-up input that has free sizes. A free batch needs none.
        runs: How many runs each median is taken over.

    Raises:
        InputError: `runs` is below 1, or an input or a shape is wrong or missing.
        ArmpyError: Loading or running the model fails, as for `armpy.load`.

    Examples:
        >>> network = armpy.Network()
        >>> x = network.add_input("x", armpy.TensorInfo((2, 4)))
        >>> network.add_output("y", x @ np.ones((4, 3), np.float32))
        >>> [(each.kind, each.operations) for each in armpy.analysis.profile(network).layers]
        [('Copy', 0), ('BatchMatMul', 48), ('Copy', 0)]
    """
    if runs < 1:
        raise InputError(f"a profile takes at least 1 run, not {runs}")
    parsed = read_model(model)
    arrays = sample_inputs(parsed, inputs, shapes)
    with Session(parsed, choose_backends(backends, options)) as session:
        session.run(arrays)
        _progress.info("timing whole runs")
        whole = timeit.repeat(lambda: session.run(arrays), number=1, repeat=runs)
        loaded = session._latest
        assert loaded is not None
        walk = _TimedWalk(loaded, arrays)
        _progress.info("timing the layers")
        _, *rounds = (list(walk.steps()) for _ in range(runs + 1))  # the first may still compile
    steps = [
        attrs.evolve(samples[0], seconds=statistics.median(each.seconds for each in samples))
        for samples in zip(*rounds, strict=True)
    ]
    counts = counts_by_name(loaded.plan.network.layers)
    layers = _merged(steps, {name: count.operations for name, count in counts.items()})
    devices = {stage.backend.id: stage.backend.device_name for stage in loaded.plan.stages}
    return Profile(layers, statistics.median(whole), devices)


class _TimedWalk:
    """Runs a loaded network one workload at a time."""

    def __init__(self, loaded: LoadedNetwork, inputs: Mapping[str, Array]) -> None:
        states = {state.name: state.initial for state in loaded.plan.network.states}
        self._arrays = {f"in:{name}": array for name, array in {**inputs, **states}.items()}
        self._stages = []
        for planned, stage in zip(loaded.plan.stages, loaded.stages, strict=True):
            timer = stage.create_timer()
            self._stages.append((planned.backend.id, stage, timer))

    def steps(self) -> Iterator[LayerTime]:
        for backend, stage, timer in self._stages:
            started = time.perf_counter()
            for name, handle in stage.inputs:
                handle.write(self._arrays[name])
            yield _copy(f"to {backend}", backend, time.perf_counter() - started)
            for layer, timed in zip(stage.layers, timer(), strict=True):
                kind = (layer.placement or layer.descriptor).kind
                yield LayerTime(layer.name, kind, backend, timed.seconds, 0, timed.kernels)
            started = time.perf_counter()
            self._arrays.update((name, handle.read()) for name, handle in stage.outputs)
            yield _copy(f"from {backend}", backend, time.perf_counter() - started)


def _copy(direction: str, backend: str, seconds: float) -> LayerTime:
    return LayerTime(f"(copies {direction})", "Copy", backend, seconds, 0, ())


def _merged(steps: Sequence[LayerTime], operations: Mapping[str, int]) -> tuple[LayerTime, ...]:
    """One row for the steps of each layer and backend, of the kind that took the longest."""
    groups: dict[tuple[str, str], list[LayerTime]] = {}
    for step in steps:
        groups.setdefault((step.name, step.backend), []).append(step)
    backend_counts = Counter(name for name, _ in groups)
    return tuple(
        attrs.evolve(
            max(group, key=lambda step: step.seconds),
            seconds=sum(step.seconds for step in group),
            # A count is of the whole layer, so it says nothing about one backend's part.
            operations=operations.get(name, 0) if backend_counts[name] == 1 else 0,
            kernels=tuple(dict.fromkeys(kernel for step in group for kernel in step.kernels)),
        )
        for (name, _), group in groups.items()
    )
