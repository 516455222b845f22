"""RNN, GRU and LSTM, and ONNX Runtime's DynamicQuantizeLSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from armpy.errors import UnsupportedError
from armpy.expressions import call
from armpy.formats.common.arguments import require
from armpy.formats.onnx.eight_bit_weights import EightBitWeights
from armpy.formats.onnx.operators.movement import reverse_sequence
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import operator, operator_family, with_attributes_of
from armpy.layers import (
    ActivationDescriptor,
    BroadcastDescriptor,
    ConcatDescriptor,
    SplitDescriptor,
)
from armpy.layers.positions import positions
from armpy.layers.recurrent.float_lstm import lstm_step
from armpy.layers.recurrent.lstm_options import LstmOptions
from armpy.layers.recurrent.rnn import Curve, gru_step, rnn_step
from armpy.layers.recurrent.tracing import StepFunction, add_recurrence, clipped, input_shares
from armpy.network import Tensor
from armpy.tensor import DataType, Shape, TensorInfo

#: Each activation's function, and the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "relu": ("relu", ()),
    "tanh": ("tanh", ()),
    "sigmoid": ("sigmoid", ()),
    "affine": ("linear", (1, 0)),
    "leakyrelu": ("leaky_relu", (0.01,)),
    "thresholdedrelu": ("thresholded_relu", (1,)),
    "scaledtanh": ("tanh", (1, 1)),
    "hardsigmoid": ("hard_sigmoid", (0.2, 0.5)),
    "elu": ("elu", (1,)),
    "softsign": ("soft_sign", ()),
    "softplus": ("soft_relu", ()),
}


@attrs.frozen
class _Pass:
    """The operands of the directions that run as one layer.

    `x` has its steps first, and `sides` selects these directions from the operator's. The weights,
    the states and the peepholes start with an axis for them. The biases are (directions, 2, rows).
    """

    x: Tensor
    sides: slice
    weights: Tensor
    recurrent: Tensor
    biases: Tensor
    lengths: Tensor | None
    states: list[Tensor]
    peepholes: Tensor | None
    activations: Sequence[ActivationDescriptor]
    clip: float
    reverse: Sequence[bool]
    linear_before_reset: bool
    input_forget: bool

    def curve(self, position: int) -> Curve:
        return lambda value: self.activations[position].formula(clipped(value, self.clip))

    def run(self, step: StepFunction, sequence: Tensor) -> list[Tensor]:
        return add_recurrence(step, sequence, self.states, self.reverse, self.lengths)

    def in_lstm_order(self, x: Tensor, order: Sequence[int] = (0, 2, 3, 1)) -> Tensor:
        """Sort the gates along axis 1. ONNX stacks them as input, output, forget, cell."""
        kept = [at for at in order if at != 2 or not self.input_forget]
        directions, units, rest = x.shape[0], self.recurrent.shape[2], x.shape[2:]
        gates = x.reshape(directions, len(order), units, *rest).take(np.array(kept, np.int32), 1)
        return gates.reshape(directions, len(kept) * units, *rest)


def _rnn(p: _Pass) -> list[Tensor]:
    return p.run(rnn_step(p.recurrent, p.curve(0)), input_shares(p.x, p.weights, p.biases.sum(1)))


def _gru(p: _Pass) -> list[Tensor]:
    step = gru_step(p.recurrent, p.biases[:, 1], p.curve(0), p.curve(1), p.linear_before_reset)
    return p.run(step, input_shares(p.x, p.weights, p.biases[:, 0]))


def _lstm(p: _Pass) -> list[Tensor]:
    sequence = input_shares(p.x, p.in_lstm_order(p.weights), p.in_lstm_order(p.biases.sum(1)))
    return p.run(_lstm_step(p), sequence)


def _lstm_step(p: _Pass, product: Callable[[Tensor], Tensor] | None = None) -> StepFunction:
    layer = LstmOptions(
        cifg_enabled=p.input_forget,
        cifg_keeps_input=True,
        peephole_enabled=p.peepholes is not None,
        clipping_thres_gate=p.clip,
        gate_activation=p.activations[0],
        activation_func=p.activations[1],
        hidden_activation=p.activations[2],
    )
    given = {"recurrent weights": p.in_lstm_order(p.recurrent)}
    if p.peepholes is not None:
        shape = (len(p.reverse), len(layer.gates) - 1, p.recurrent.shape[2])
        given["peephole weights"] = p.in_lstm_order(p.peepholes, (0, 2, 1)).reshape(*shape)
    return lstm_step(layer, given, product)


@attrs.frozen
class _Cell:
    """A kind of cell: its numbers of gates and states, and its default activations."""

    build: Callable[[_Pass], list[Tensor]]
    gates: int
    states: int
    activations: tuple[str, ...]


def recurrence(
    cell: _Cell,
    x: Tensor,
    weights: Tensor,
    recurrent: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = 0.0,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    hidden_size: int = 0,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> list[Tensor]:
    require(x.rank == recurrent.rank == 3, f"X and R have rank 3, not {x.info}, {recurrent.info}")
    require(clip >= 0, "clip cannot be negative")
    order, sides = (1, 0, 2) if layout else (0, 1, 2), 1 + (direction == "bidirectional")
    reverse = [direction == "reverse", True]
    dtype, x = x.dtype, x.decoded().transpose(*order)
    (_, batch, features), units = x.shape, hidden_size or recurrent.shape[2]
    rows = cell.gates * units

    def checked(name: str, operand: Tensor | None, shape: Shape) -> Tensor:
        if operand is None:
            return x.network.fill(TensorInfo(shape, x.dtype), 0)
        require(operand.shape == shape, f"{name} must have shape {shape}, not {operand.shape}")
        return operand.decoded()

    weights = checked("W", weights, (sides, rows, features))
    recurrent = checked("R", recurrent, (sides, rows, units))
    biases = checked("B", biases, (sides, 2 * rows)).reshape(sides, 2, rows)
    peepholes = None if peepholes is None else checked("P", peepholes, (sides, 3 * units))
    lengths = None if lengths is None else checked("sequence_lens", lengths, (batch,))
    state_shape = (batch, sides, units) if layout else (sides, batch, units)
    states = [
        x.network.fill(TensorInfo((sides, 1, units), x.dtype), 0)
        if each is None
        else checked("an initial state", each, state_shape).transpose(*order)
        for each in (initial_h, initial_c)[: cell.states]
    ]
    functions = _functions(
        activations or cell.activations * sides, activation_alpha, activation_beta
    )
    count = len(cell.activations)
    require(len(functions) >= count * sides, f"it needs {count * sides} activations")
    by_side = [functions[side * count :][:count] for side in range(sides)]
    # Directions that have the same activations share a step, and so run side by side.
    groups = [slice(0, sides)] if by_side[0] == by_side[-1] else [slice(0, 1), slice(1, 2)]
    passes = [
        _Pass(
            x,
            group,
            weights[group],
            recurrent[group],
            biases[group],
            lengths,
            [state[group] for state in states],
            None if peepholes is None else peepholes[group],
            by_side[group.start],
            clip,
            reverse[group],
            bool(linear_before_reset),
            bool(input_forget),
        )
        for group in groups
    ]
    *finals, sequences = zip(*map(cell.build, passes), strict=True)
    states = [_joined(each, 0) for each in finals]
    if lengths is not None:
        # As in ONNX Runtime, an empty sequence ends in zeros. The specification does not say.
        used = lengths.reshape(batch, 1)
        states = [each.map(lambda v, n: call("where", n > 0, v, 0), used) for each in states]
    sequence = _joined(sequences, 1).transpose(*((2, 0, 1, 3) if layout else range(4)))
    return [each.cast(dtype) for each in (sequence, *(s.transpose(*order) for s in states))]


def _joined(tensors: Sequence[Tensor], axis: int) -> Tensor:
    first, *others = tensors
    return first.apply(ConcatDescriptor(axis), *others) if others else first


def _functions(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[ActivationDescriptor]:
    """The activations. Each takes the next alpha and beta in turn, but only if it has them."""
    supplies, functions = (iter(alphas), iter(betas)), []
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            raise UnsupportedError(f"activation {name!r} is not supported")
        function, defaults = _ACTIVATIONS[name.lower()]
        functions.append(ActivationDescriptor(function, *map(next, supplies, defaults)))
    return functions


_LSTM = _Cell(_lstm, 4, 2, ("Sigmoid", "Tanh", "Tanh"))
operator_family(
    recurrence,
    RNN=_Cell(_rnn, 1, 1, ("Tanh",)),
    GRU=_Cell(_gru, 3, 1, ("Sigmoid", "Tanh")),
    LSTM=_LSTM,
)


@operator("DynamicQuantizeLSTM", domain=MICROSOFT)
@with_attributes_of(recurrence)
def dynamic_quantize_lstm(
    x: Tensor, weights: Tensor, recurrent: Tensor, biases: Tensor | None, lengths: Tensor | None,
    initial_h: Tensor | None, initial_c: Tensor | None, peepholes: Tensor | None,
    weight_scale: Tensor, weight_zero: Tensor, recurrent_scale: Tensor, recurrent_zero: Tensor,
    **attributes: Any,
) -> list[Tensor]:  # fmt: skip
    """An LSTM whose products round the input, and at every step the output state, to 8 bits."""
    require(x.dtype is DataType.FLOAT32, f"X is float32, not {x.dtype}")
    require(lengths is None or lengths.dtype is DataType.INT32, "sequence_lens is int32")
    given = [biases, initial_h, initial_c, peepholes]
    require(all(each is None or each.dtype is x.dtype for each in given), "its floats are float32")
    to_gates = EightBitWeights.of("W", weights, weight_scale, weight_zero)
    to_state = EightBitWeights.of("R", recurrent, recurrent_scale, recurrent_zero)
    cell = attrs.evolve(_LSTM, build=lambda p: _quantized_lstm(p, to_gates, to_state))
    operands = (to_gates.values, to_state.values, biases, lengths, initial_h, initial_c, peepholes)
    return recurrence(cell, x, *operands, **attributes)


def _quantized_lstm(p: _Pass, to_gates: EightBitWeights, to_state: EightBitWeights) -> list[Tensor]:
    to_gates, to_state = (
        each.rearranged(lambda x: p.in_lstm_order(x[p.sides])) for each in (to_gates, to_state)
    )
    (steps, batch, features), (directions, width, _) = p.x.shape, to_gates.values.shape
    x, places = p.x, positions(p.x.network, steps).reshape(steps, 1, 1)
    if p.lengths is not None:  # steps that no sample reaches do not count towards the range
        x = x.map(lambda value, at, end: call("where", at < end, value, 0), places, p.lengths.max())
    side_by_side = to_gates.rearranged(lambda w: w.reshape(1, directions * width, w.shape[2]))
    sums = side_by_side.product(x.reshape(1, steps * batch, features))
    sums += p.in_lstm_order(p.biases.sum(1)).reshape(directions * width)
    sequence, step = sums.reshape(steps, batch, directions, width), _lstm_step(p, to_state.product)
    if p.lengths is None:
        return p.run(step, sequence)
    return _run_from_own_ends(p, p.lengths, step, sequence, places)


def _run_from_own_ends(
    p: _Pass, lengths: Tensor, step: StepFunction, sequence: Tensor, places: Tensor
) -> list[Tensor]:
    """Run samples of unequal length so that each step's range covers what ONNX Runtime's does.

    There, all samples start together, even backwards, and one that has ended gives zeros. The step
    after a sample's last one still reads its state.
    """
    *leading, width = sequence.shape

    def flipped(x: Tensor) -> Tensor:
        sides = [x[:, :, side : side + 1] for side in range(len(p.reverse))]
        pairs = zip(sides, p.reverse, strict=True)
        return _joined([reverse_sequence(x, lengths) if back else x for x, back in pairs], 2)

    def step_without_ended(row: Tensor, hidden: Tensor, cell: Tensor) -> Sequence[Tensor]:
        driven, live = row.network.add_layer(SplitDescriptor((width, 1), -1), row)
        return step(driven, hidden * live, cell)

    live = places.map(lambda at, end: (at <= end).cast("float32"), lengths[:, None])
    live = live[..., None].apply(BroadcastDescriptor((*leading, 1)))
    forwards = attrs.evolve(p, reverse=[False] * len(p.reverse))
    *states, history = forwards.run(step_without_ended, _joined([flipped(sequence), live], 3))
    return [*states, flipped(history.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)]
