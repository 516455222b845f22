"""Builds a recurrence from a Python function that computes its step."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from armpy.expressions import Symbol, call
from armpy.layers.movement.split import SplitDescriptor
from armpy.layers.recurrent.recurrence import STAND_IN_BATCH, RecurrenceDescriptor
from armpy.layers.recurrent.step import StepLayer
from armpy.network import Layer, Tensor
from armpy.tensor import DataType, TensorInfo

#: Takes the sequence's slice and the states, each (directions, batch, width), and gives the next
#: states. It may use the layers that `StepLayer` lists, and any other tensor as weights.
StepFunction = Callable[..., Sequence[Tensor]]


def add_recurrence(
    step: StepFunction,
    sequence: Tensor,
    states: Sequence[Tensor],
    reverse: Sequence[bool],
    lengths: Tensor | None = None,
    padding: int = 0,
    kind: type[RecurrenceDescriptor] = RecurrenceDescriptor,
) -> list[Tensor]:
    """Add a recurrence, and return its outputs. `RecurrenceDescriptor` gives the shapes."""
    network = sequence.network
    rows = [
        Tensor(network, TensorInfo((len(reverse), STAND_IN_BATCH, each.shape[-1]), each.dtype))
        for each in (sequence, *states)
    ]
    results, body = _traced(step, rows)
    made = [tensor for layer in body for tensor in layer.outputs]
    own = {*rows, *made}
    weights = list(dict.fromkeys(x for layer in body for x in layer.inputs if x not in own))
    numbers = {tensor: number for number, tensor in enumerate([*rows, *weights, *made])}
    layer = kind(
        tuple(StepLayer(each.descriptor, [numbers[x] for x in each.inputs]) for each in body),
        tuple(numbers[each] for each in results),
        tuple(reverse),
        lengths is not None,
        padding,
    )
    last = [] if lengths is None else [_as_int32(lengths)]
    return network.add_layer(layer, sequence, *states, *weights, *last)


def _traced(step: StepFunction, rows: Sequence[Tensor]) -> tuple[Sequence[Tensor], list[Layer]]:
    """Call the step, and take the layers that depend on its rows back out of the network.

    The others, such as one that transposes weights, stay there and so run only once.
    """
    network = rows[0].network
    start = len(network.layers)
    results = step(*rows)
    added, varying, body = network.layers[start:], set(rows), []
    del network.layers[start:]
    for layer in added:
        if varying.isdisjoint(layer.inputs):
            network.layers.append(layer)
        else:
            body.append(layer)
            varying.update(layer.outputs)
    return results, body


def _as_int32(lengths: Tensor) -> Tensor:
    low, high = lengths.dtype.limits
    if high < 2**31:
        return lengths.cast(DataType.INT32)
    return lengths.map(lambda n: call("clip", n, 0 if low else None, 2**31 - 1).cast("int32"))


def input_shares(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    """The input's share of the gates, for all steps and directions in one product.

    `x` is (steps, batch, features), the weights are (directions, width, features) and the bias is
    (directions, width). The result is the sequence of a recurrence.
    """
    directions, width, features = weights.shape
    sums = x @ weights.reshape(directions * width, features).transpose(1, 0)
    sums = sums if bias is None else sums + bias.reshape(directions * width)
    return sums.reshape(*x.shape[:2], directions, width)


def split_gates(x: Tensor, count: int) -> list[Tensor]:
    """Cut the last axis into equal parts."""
    return x.network.add_layer(SplitDescriptor((x.shape[-1] // count,) * count, -1), x)


def clipped(x: Symbol, bound: float) -> Symbol:
    """Keep `x` within `bound` of zero. A bound of 0 means no clipping."""
    return call("clip", x, -bound, bound) if bound else x
