"""Recurrence."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from armpy import layers
from armpy.layers import RecurrenceDescriptor, StepLayer
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QINT8, Operand, literal, random
from armpy_layer_tests.scenarios import invalid

_BOTH = (False, True)
_WIDTH = 19
_PRODUCT = layers.BatchMatMulDescriptor()


def _formula(function: Callable[..., object], *inputs: int) -> StepLayer:
    return StepLayer(layers.ElementwiseDescriptor(function), inputs)


_RNN = (StepLayer(_PRODUCT, (1, 2)), _formula(lambda x, sums: np.tanh(x + sums), 0, 3))


def cases() -> Iterator[LayerCase]:
    yield rnn_case("both-directions")
    yield rnn_case("both-directions", kind="float64")
    yield rnn_case("one-step", steps=1)
    yield rnn_case("no-steps", steps=0)
    yield rnn_case("empty", batch=0)
    yield rnn_case("many-samples", batch=39)
    yield rnn_case("shared-initial-state", state_rows=1)
    yield rnn_case("lengths", lengths=[4, 0, 2, 9, -1])
    yield reducing_case()
    yield integer_case("int8", (-7, 0))
    yield integer_case("uint8", (120, 100))

    layer = RecurrenceDescriptor(_RNN, (4,), _BOTH)
    x, state, weights = rnn_case("").inputs
    yield invalid("the sequence must have shape", layer, (4, 5, 1, _WIDTH), state, weights)
    yield invalid("a state must have shape", layer, x, (2, 3, _WIDTH), weights)
    yield invalid("does not exist yet", layer, x, state)
    yield invalid("no quantised tensor", layer, random(x.info.shape, QINT8), state, weights)
    yield invalid("cannot hold this form of BatchMatMul", layer, x, state, (_WIDTH, _WIDTH))
    yield invalid("cannot be updated with", layer, x, (2, 5, 1), (2, 1, _WIDTH))
    yield invalid(
        "cannot update a state", RecurrenceDescriptor(_RNN, (0,), _BOTH), x, state, weights
    )
    softmax = RecurrenceDescriptor((StepLayer(layers.SoftmaxDescriptor(), (0,)),), (2,), _BOTH)
    yield invalid("cannot hold this form of Softmax", softmax, x, state)
    with_lengths = RecurrenceDescriptor(_RNN, (4,), _BOTH, lengths_enabled=True)
    yield invalid("lengths must be int32", with_lengths, x, state, weights, (5,))
    yield invalid("at least one state", partial(RecurrenceDescriptor, _RNN, ()), x, state)


def rnn_case(
    name: str,
    kind: str = "float32",
    steps: int = 4,
    batch: int = 5,
    state_rows: int | None = None,
    lengths: Sequence[int] | None = None,
) -> LayerCase:
    layer = RecurrenceDescriptor(_RNN, (4,), _BOTH, lengths is not None, padding=7)
    inputs = [
        random((steps, batch, 2, _WIDTH), kind, (-1, 1)),
        random((2, state_rows or batch, _WIDTH), kind, (-1, 1)),
        random((2, _WIDTH, _WIDTH), kind, (-0.3, 0.3)).as_constant(),
        *([] if lengths is None else [literal(lengths, "int32")]),
    ]
    return _case(name, layer, inputs, lambda side, x, h, w: [np.tanh(x + h @ w[side])])


def reducing_case() -> LayerCase:
    """Two states that read each other. One is scaled by the largest sum of any sample."""
    step = (
        StepLayer(layers.SplitDescriptor((2, _WIDTH), -1), (0,)),
        StepLayer(layers.ReduceDescriptor("max", (2,), keep_dims=True), (4,)),
        StepLayer(layers.ReduceDescriptor("sum", (2,), keep_dims=True), (1,)),
        StepLayer(layers.ReduceDescriptor("max", (1,), keep_dims=True), (7,)),
        _formula(lambda x, h, peak, other, w: x * w + h / peak + other, 5, 1, 8, 2, 3),
        _formula(lambda largest, total: largest + total / 100, 6, 7),
    )

    def expected(side: int, x: Array, h: Array, other: Array, w: Array) -> list[Array]:
        sums = h.sum(1, keepdims=True)
        largest = x[:, :2].max(1, keepdims=True)
        return [x[:, 2:] * w[0] + h / sums.max() + other, largest + sums / 100]

    shapes = [(3, 3, 2, 2 + _WIDTH), (2, 3, _WIDTH), (2, 3, 1), (1, 1, _WIDTH)]
    inputs = [random(shape, within=(0.1, 1)) for shape in shapes]
    return _case("reductions", RecurrenceDescriptor(step, (9, 10), _BOTH), inputs, expected)


def integer_case(kind: str, zero_points: tuple[int, int]) -> LayerCase:
    """An exact product, whose low bits index a table."""
    step = (
        StepLayer(layers.BatchMatMulDescriptor(zero_points=zero_points), (1, 2)),
        _formula(lambda sums, x: (sums + x).cast("int16"), 4, 0),
        StepLayer(layers.GatherDescriptor(), (3, 5)),
    )

    def expected(side: int, x: Array, h: Array, weights: Array, table: Array) -> list[Array]:
        h, weights = (each.astype(np.int64) for each in (h, weights[side]))
        sums = (h - zero_points[0]) @ (weights - zero_points[1]) + x.astype(np.int64)
        return [table[sums % 2**16]]

    inputs = [
        random((3, 3, 2, _WIDTH), "int16"),
        random((2, 3, _WIDTH), kind),
        random((2, _WIDTH, _WIDTH), kind).as_constant(),
        random((2**16,), kind).as_constant(),
    ]
    return _case("integers", RecurrenceDescriptor(step, (6,), _BOTH), inputs, expected)


def _case(
    name: str,
    layer: RecurrenceDescriptor,
    inputs: Sequence[Operand],
    step: Callable[..., list[Array]],
) -> LayerCase:
    """`step` takes a direction's number, its slice and states, and the whole weights."""
    count, dtype = len(layer.updates), inputs[1].info.dtype

    def expected(x: Array, *others: Array) -> tuple[Array, ...]:
        steps, batch, directions, _ = x.shape
        states = [each + np.zeros((batch, 1)) for each in others[:count]]
        weights = others[count : len(others) - layer.lengths_enabled]
        lengths = others[-1] if layer.lengths_enabled else np.full(batch, steps)
        history = np.full((steps, *states[0].shape), layer.padding, np.float64)
        for side in range(directions):
            for at in range(steps)[:: -1 if layer.reverse[side] else 1]:
                updated = step(side, x[at, :, side], *(s[side] for s in states), *weights)
                live = at < lengths
                for state, values in zip(states, updated, strict=True):
                    state[side, live] = values[live]
                history[at, side, live] = states[0][side, live]
        return (*states, history)

    types = [str(dtype)] * (count + 1)
    return LayerCase(name, layer, inputs, expected, types, exact=dtype.is_integer, magnitude=1)
