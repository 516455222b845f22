"""If, Loop and Scan. A branch is chosen, and a loop is unrolled, when planning."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import axis_of, integers, require, scalar
from armpy.formats.common.subgraph_limits import count_body
from armpy.formats.onnx.loop_early_exit import UnknownEndError, states_at_break
from armpy.formats.onnx.registration import Ints, NodeContext, Subgraph, operator
from armpy.layers.control import unrolling
from armpy.layers.control.unrolling import check_step_count, stacked
from armpy.network import Network, Tensor
from armpy.tensor import DataType, TensorInfo


@operator("If")
def if_(
    node: NodeContext, condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph
) -> list[Tensor]:
    results = then_branch() if scalar(condition) else else_branch()
    require(len(results) == node.output_count, f"its branch has {len(results)} outputs")
    return results


@operator("Loop")
def loop(
    node: NodeContext,
    trips: Tensor | None = None,
    condition: Tensor | None = None,
    *states: Tensor,
    body: Subgraph,
) -> list[Tensor]:
    """The body's condition ends the loop even without a condition input, as in ONNX Runtime."""
    network, count = node.network, len(states)
    limit = None if trips is None else scalar(trips)
    going = network.add_constant(True) if condition is None else condition
    true = network.add_constant(np.ones(going.shape, bool))

    def advance(step: int, states: Sequence[Tensor]) -> list[Tensor]:
        inputs = (network.add_constant(np.int64(step)), true, *states)
        results = iterate(network, body, inputs, node.output_count + 1, count + 1)
        is_flag = isinstance(results[0], Tensor) and results[0].dtype is DataType.BOOLEAN
        require(is_flag, "its body's first output must be a Boolean")
        return results

    rows: list[list[Tensor]] = []
    for step in itertools.count() if limit is None else range(limit):
        if not going.constant:
            if any(node.outputs[count:]):
                raise UnknownEndError(going, "it gives a row for each step")
            if limit is None or limit > unrolling.MAX_STEPS:
                raise UnknownEndError(going, f"it may take over {unrolling.MAX_STEPS} steps")
            return states_at_break(advance, range(step, limit), going, states)
        if not scalar(going):
            break
        check_step_count(step + 1)
        going, *results = advance(step, states)
        states = tuple(results[:count])
        rows.append(results[count:])
    if not rows and node.output_count > count:
        return [*states, *map(_no_rows, advance(0, states)[count + 1 :])]
    return [*states, *map(stacked, zip(*rows, strict=True))]


@operator("Scan", since=9)
def scan(
    node: NodeContext,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> list[Tensor]:
    require(0 < num_scan_inputs <= len(inputs), f"it cannot scan {num_scan_inputs} of its inputs")
    network, count = node.network, len(inputs) - num_scan_inputs
    states = list(inputs[:count])
    sequences = [
        _moved(x, axis_of(axis, x.rank), 0)[:: -1 if backward else 1]
        for x, axis, backward in _settings(inputs[count:], scan_input_axes, scan_input_directions)
    ]
    steps = sequences[0].shape[0]
    require(all(x.shape[0] == steps for x in sequences), "its sequences differ in length")
    check_step_count(steps)
    rows = []
    for items in zip(*sequences, strict=True):
        results = iterate(network, body, [*states, *items], node.output_count, count)
        states = results[:count]
        rows.append(results[count:])
    outputs = [stacked(column) for column in zip(*rows, strict=True)]
    if not steps:
        blanks = [network.fill(TensorInfo(x.shape[1:], x.dtype), 0) for x in sequences]
        outputs = [_no_rows(each) for each in body(*states, *blanks)[count:]]
    return states + [
        _moved(y[:: -1 if backward else 1], 0, axis_of(axis, y.rank))
        for y, axis, backward in _settings(outputs, scan_output_axes, scan_output_directions)
    ]


@operator("Scan", since=8)
def scan_8(
    node: NodeContext,
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Ints = (),
) -> list[Tensor]:
    """Every input has a batch axis first."""
    batches = {x.shape[:1] for x in inputs}
    require(len(batches) == 1 and inputs[-1].rank > 1, "its inputs must share a batch axis")
    if set(integers(lengths)) - {inputs[-1].shape[1]} or batches == {(0,)}:
        raise UnsupportedError("in opset 8, sequences are whole and the batch is not empty")
    samples = [
        scan(node, *x, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        for x in zip(*inputs, strict=True)
    ]
    return [stacked(column) for column in zip(*samples, strict=True)]


def iterate(
    network: Network, body: Subgraph, inputs: Sequence[Tensor], outputs: int, carried: int = 0
) -> list[Tensor]:
    count_body(network)
    results = body(*inputs)
    require(len(results) == outputs >= carried, f"its body has {len(results)} outputs")
    return results


def _settings(
    tensors: Sequence[Tensor], axes: Ints, directions: Ints
) -> list[tuple[Tensor, int, int]]:
    zeros = [0] * len(tensors)
    axes, directions = axes or zeros, directions or zeros
    require(len(axes) == len(directions) == len(zeros), "each sequence has one axis and direction")
    if not set(directions) <= {0, 1}:
        raise UnsupportedError(f"a direction is 0 or 1, unlike one of {list(directions)}")
    return list(zip(tensors, axes, directions, strict=True))


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != source]
    return x.transpose(*order[:target], source, *order[target:])


def _no_rows(like: Tensor) -> Tensor:
    return like.network.add_constant(np.empty((0, *like.shape), like.dtype.numpy))
