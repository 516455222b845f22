"""Runs families of kernels on their known answers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy import Descriptor, IBackend, Network, Tensor, TensorInfo
from armpy.backend.single_layer import fold_layer
from armpy.layers import Convolution2dDescriptor, RecurrenceDescriptor
from armpy.optimizer.assignment import assign_backends
from armpy.runtime.subgraph import LoadedSubgraph
from armpy.tensor import Array
from armpy_opencl.kernel_checks import families
from armpy_opencl.kernel_checks.known_answers import KNOWN_ANSWERS
from armpy_opencl.kernel_checks.ledger import Ledger
from armpy_opencl.schedule.choices import problem_key, split_product
from armpy_opencl.schedule.common.recurrence import pack_recurrence
from armpy_opencl.schedule.cpu.bands import BANDS, BandsDescriptor, Part, can_run_bands
from armpy_opencl.schedule.scheduler import Scheduler

#: The error allowed to a float, as a share of the output's largest magnitude.
_TOLERANCE = 2e-4


def wrong_families(
    names: Sequence[str], backend: IBackend, scheduler: Scheduler, ledger: Ledger
) -> list[str]:
    """Those that give wrong values on a backend that was made for this check, with its parts."""
    if families.REDUCTION in names:  # the gpu schedule would reduce in teams
        ledger.problems[families.TEAM_REDUCTION] = "is not the one to check"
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
        results = zip(_add_layer(scheduler, family, inputs), case.expected(), strict=True)
        for position, (tensor, values) in enumerate(results):
            network.add_output(name := f"{family} {position}", tensor)
            expected[name] = family, values
    assign_backends(network, [backend])  # this expands the layers that have no kernel of their own
    actual = LoadedSubgraph(network, backend).run(feeds)
    return [family for name, (family, values) in expected.items() if _differs(actual[name], values)]


def _add_layer(scheduler: Scheduler, family: str, inputs: list[Tensor]) -> Sequence[Tensor]:
    """A family's layer. A product is given that family's kernel, whatever its size would choose."""
    layer, infos = KNOWN_ANSWERS[family].layer, [each.info for each in inputs]
    if isinstance(layer, RecurrenceDescriptor):
        return pack_recurrence(layer, inputs, scheduler.device)
    if family == BANDS:
        return _add_bands(scheduler, layer, inputs)
    if split_product(layer):
        choice = next(
            each
            for each in scheduler.candidates(layer, infos)
            if families.of_product(layer, infos[1], each) == [family]
        )
        scheduler = scheduler.with_choices({problem_key(layer, infos): choice})
    return scheduler.schedule_product(layer, inputs) or inputs[0].network.add_layer(layer, *inputs)


def _add_bands(scheduler: Scheduler, layer: Descriptor, inputs: list[Tensor]) -> Sequence[Tensor]:
    """A depthwise layer between two that change nothing, joined if the device can do that."""
    x, *others = inputs
    identity = np.eye(x.shape[-1], dtype=np.float32)[:, None, None]
    parts, around = [], (Convolution2dDescriptor(), [x.network.add_constant(identity)])
    for descriptor, operands in (around, (layer, others), around):
        [x] = scheduler.schedule_product(descriptor, [x, *operands]) or ()
        assert x.producer is not None
        parts.append(x.producer)
    if not can_run_bands(scheduler.device):
        return [x]
    before, depthwise, after = map(Part.of, parts)
    operands = [each for part in parts for each in part.inputs[1:]]
    return [inputs[0].apply(BandsDescriptor(depthwise, before, after), *operands)]


def _differs(actual: Array, expected: Array) -> bool:
    allowed = _TOLERANCE * np.abs(expected).max() if actual.dtype.kind == "f" else 0
    with np.errstate(all="ignore"):  # a faulty kernel may leave any bits
        return not (np.abs(actual - expected) <= allowed).all()
