"""If, Loop and Scan."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import axis_of, require, scalar
from armpy.formats.common.control_flow import add_branch, add_loop, is_settled
from armpy.formats.common.shape_arithmetic import known_sizes
from armpy.formats.onnx.registration import Ints, NodeContext, operator
from armpy.formats.onnx.subgraphs import Subgraph, as_value, captured_by
from armpy.layers import ConcatDescriptor
from armpy.layers.control.bodies import Function
from armpy.layers.control.loops import StepResults
from armpy.layers.control.results import Forecast
from armpy.layers.control.values import Value
from armpy.network import Network, Tensor
from armpy.tensor import DataType, Shape, TensorInfo


@operator("If")
def if_(
    node: NodeContext, condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph
) -> list[Any]:
    for each in then_branch, else_branch:
        count = len(each.graph.outputs)
        require(count == node.output_count, f"its branch has {count} outputs")
    if is_settled(condition):
        return (then_branch if scalar(condition) else else_branch).inlined(node.network)
    names, captured = captured_by(node.network, then_branch, else_branch)
    then, otherwise = then_branch.function(names), else_branch.function(names)
    draws = then_branch.graph.draws or else_branch.graph.draws
    return add_branch(condition, then, otherwise, captured, node.output_count, draws)


@operator("Loop")
def loop(
    node: NodeContext,
    trips: Tensor | None = None,
    condition: Tensor | None = None,
    *states: Any,
    body: Subgraph,
) -> list[Value]:
    """The body's condition ends the loop even without a condition input, as in ONNX Runtime."""
    network, count, graph = node.network, len(states), body.graph
    require(len(body.inputs) == count + 2, f"its body takes {len(body.inputs)} inputs")
    require(
        len(graph.outputs) - 1 == node.output_count >= count,
        f"its body has {len(graph.outputs)} outputs",
    )
    names, captured = captured_by(network, body)
    flag_shape = () if condition is None else (1,) * condition.rank
    pairs = enumerate(zip(body.inputs[2:], graph.outputs[1:], strict=False))
    return add_loop(
        network,
        functools.partial(_loop_step, body.function(names), flag_shape),
        [as_value(network, each) for each in states],
        captured,
        draws=graph.draws,
        unchanged=[at for at, (before, after) in pairs if graph.origin(after) == before],
        trips=scalar(trips) if trips is not None and known_sizes(trips) else trips,
        going=condition,
        rows=[body.guess(at + 1) for at in range(count, node.output_count)],
    )


def _loop_step(
    body: Function,
    flag_shape: Shape,
    network: Network,
    number: Tensor,
    carried: Sequence[Value],
    captured: Sequence[Value],
) -> StepResults:
    true = network.add_constant(np.ones(flag_shape, bool))  # or else the step would not be taken
    going, *results = body(network, [number, true, *carried, *captured])
    is_flag = isinstance(going, Tensor) and going.dtype is DataType.BOOLEAN
    require(is_flag, "its body's first output must be a Boolean")
    assert isinstance(going, Tensor)
    return StepResults(going, results[: len(carried)], results[len(carried) :])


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
    count = _state_count(node, inputs, body, num_scan_inputs)
    sequences = [
        _moved(x, axis_of(axis, x.rank), 0)[:: -1 if backward else 1]
        for x, axis, backward in _settings(inputs[count:], scan_input_axes, scan_input_directions)
    ]
    names, captured = captured_by(node.network, body)
    rows = [body.guess(at) for at in range(count, node.output_count)]
    results = _scanned(
        body.function(names), inputs[:count], sequences, captured, rows, body.graph.draws
    )
    return results[:count] + [
        _moved(y[:: -1 if backward else 1], 0, axis_of(axis, y.rank))
        for y, axis, backward in _settings(
            results[count:], scan_output_axes, scan_output_directions
        )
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
    """Every input has a batch axis first. Rows beyond a sample's length are zero."""
    count = _state_count(node, inputs, body, num_scan_inputs)
    require(all(x.rank > 1 for x in inputs[count:]), "its sequences must have a batch axis")
    backward = [each for *_, each in _settings(inputs[count:], (), directions)]
    names, captured = captured_by(node.network, body)
    function, draws = body.function(names), body.graph.draws
    guesses = [body.guess(at) for at in range(node.output_count)]
    has_lengths, end = lengths is not None, len(inputs)

    def sample(network: Network, arguments: Sequence[Any]) -> list[Tensor]:
        states, sequences, outer = arguments[:count], arguments[count:end], arguments[end:]
        steps = sequences[0].shape[0]
        length = scalar(outer[0]) if has_lengths else steps
        require(0 <= length <= steps, f"a length is not between 0 and {steps}")
        pairs = zip(sequences, backward, strict=True)
        used = [x[:length][:: -1 if is_backward else 1] for x, is_backward in pairs]
        results = _scanned(function, states, used, outer[has_lengths:], guesses[count:], draws)
        return results[:count] + [_padded(each, steps) for each in results[count:]]

    samples = inputs if lengths is None else (*inputs, lengths)
    return _scanned(sample, (), samples, captured, guesses, draws)


def _state_count(node: NodeContext, inputs: Sequence[Tensor], body: Subgraph, scanned: int) -> int:
    require(0 < scanned <= len(inputs), f"it cannot scan {scanned} of its inputs")
    count, outputs = len(inputs) - scanned, len(body.graph.outputs)
    require(len(body.inputs) == len(inputs), f"its body takes {len(body.inputs)} inputs")
    require(outputs == node.output_count >= count, f"its body has {outputs} outputs")
    return count


def _scanned(
    body: Function,
    states: Sequence[Tensor],
    sequences: Sequence[Tensor],
    captured: Sequence[Value],
    rows: Sequence[Forecast],
    draws: bool,
) -> list[Any]:
    """Take a step for each row of the sequences. Gives the final states, and the stacked rows."""
    require(all(x.rank for x in sequences), "it cannot scan a scalar")
    steps = sequences[0].shape[0]
    require(all(x.shape[0] == steps for x in sequences), "its sequences differ in length")
    step = functools.partial(_scan_step, body, len(sequences))
    network, outer = sequences[0].network, [*sequences, *captured]
    return add_loop(network, step, states, outer, draws=draws, trips=steps, rows=rows)


def _scan_step(
    body: Function,
    scanned: int,
    network: Network,
    number: Tensor,
    states: Sequence[Value],
    captured: Sequence[Any],
) -> StepResults:
    items = [x.take(number) if x.size else _row_like(x) for x in captured[:scanned]]
    results = body(network, [*states, *items, *captured[scanned:]])
    return StepResults(None, results[: len(states)], results[len(states) :])


def _row_like(x: Tensor) -> Tensor:
    """Stands in for a row that has no elements, or for one of a tensor that has no rows."""
    return x.network.fill(TensorInfo(x.shape[1:], x.dtype), 0)


def _padded(rows: Tensor, count: int) -> Tensor:
    info = TensorInfo((count - rows.shape[0], *rows.shape[1:]), rows.dtype)
    return rows.apply(ConcatDescriptor(0), rows.network.fill(info, 0))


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
