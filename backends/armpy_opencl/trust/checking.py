"""Runs families of kernels on their known answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from armpy import Network, Tensor, TensorInfo
from armpy.backend.single_layer import fold_layer
from armpy.optimizer import Stage
from armpy.optimizer.assignment import assign_backends
from armpy.runtime.loaded_network import LoadedStage, WeightCache
from armpy.tensor import Array
from armpy_opencl.schedule.choices import problem_key, split_product
from armpy_opencl.trust import families
from armpy_opencl.trust.known_answers import KNOWN_ANSWERS

if TYPE_CHECKING:
    from armpy_opencl.backend import OpenClBackend

#: The error allowed to a float, as a share of the output's largest magnitude.
_TOLERANCE = 2e-4


def wrong_families(backend: OpenClBackend, names: Sequence[str]) -> list[str]:
    """Those that give wrong values on a backend that checks nothing itself."""
    network, feeds, expected = Network(fold_layer), {}, {}
    network.unpin()
    for family in names:
        case, inputs = KNOWN_ANSWERS[family], []
        for position, values in enumerate(case.inputs):
            if position and case.has_weights:
                inputs.append(network.add_constant(values))
            else:
                feeds[name := f"{family} {position}"] = values
                inputs.append(network.add_input(name, TensorInfo(values.shape, values.dtype)))
        results = zip(_add_layer(backend, family, inputs), case.expected(), strict=True)
        for position, (tensor, values) in enumerate(results):
            network.add_output(name := f"{family} {position}", tensor)
            expected[name] = family, values
    assign_backends(network, [backend])

    stage = LoadedStage(Stage(backend, network, None), WeightCache())
    for name, handle in stage.inputs:
        handle.write(feeds[name])
    for _, handle in stage.outputs:  # fresh memory may hold an earlier check's right answer
        handle.write(np.full(handle.info.shape, 85, handle.info.dtype.numpy))
    stage.run()
    wrong = [name for name, handle in stage.outputs if _differs(handle.read(), expected[name][1])]
    return [expected[name][0] for name in wrong]


def _add_layer(backend: OpenClBackend, family: str, inputs: list[Tensor]) -> Sequence[Tensor]:
    """A family's layer. A product is given that family's kernel, whatever its size would choose."""
    layer, infos = KNOWN_ANSWERS[family].layer, [each.info for each in inputs]
    if split_product(layer):
        backend.scheduler.choices[problem_key(layer, infos)] = next(
            choice
            for choice in backend.scheduler.candidates(layer, infos)
            if families.of_product(layer, infos[1].dtype, choice) == [family]
        )
    scheduled = backend.scheduler.schedule_product(layer, inputs)
    return scheduled or inputs[0].network.add_layer(layer, *inputs)


def _differs(actual: Array, expected: Array) -> bool:
    allowed = _TOLERANCE * np.abs(expected).max() if actual.dtype.kind == "f" else 0
    with np.errstate(all="ignore"):  # a faulty kernel may leave any bits
        return not (np.abs(actual - expected) <= allowed).all()
