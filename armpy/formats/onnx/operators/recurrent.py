"""RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import attrs

from armpy.errors import UnsupportedError
from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import require
from armpy.formats.onnx.registration import operator_family
from armpy.layers import ActivationDescriptor, UnidirectionalSequenceLstmDescriptor
from armpy.layers.control.unrolling import stacked, unroll
from armpy.layers.recurrent.rnn import clipped, unroll_rnn
from armpy.network import Tensor
from armpy.tensor import Shape, TensorInfo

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
    """One direction's operands. `x` has its steps first, and `biases` is (2, gates * units)."""

    x: Tensor
    weights: Tensor
    recurrent: Tensor
    biases: Tensor
    lengths: Tensor | None
    states: list[Tensor]
    peepholes: Tensor | None
    activations: Sequence[ActivationDescriptor]
    clip: float
    reverse: bool
    linear_before_reset: bool
    input_forget: bool

    def activate(self, position: int, value: Symbol) -> Symbol:
        return self.activations[position].formula(clipped(value, self.clip))

    def driven(self, bias: Tensor) -> Tensor:
        """The input's share of the gates, for all steps at once."""
        return self.x @ self.weights.transpose(1, 0) + bias


def _rnn(p: _Pass) -> list[Tensor]:
    driven = p.driven(p.biases.sum(0))
    return unroll_rnn(
        driven, p.states[0], p.recurrent, lambda v: p.activate(0, v), p.reverse, p.lengths
    )


def _gru(p: _Pass) -> list[Tensor]:
    units = p.recurrent.shape[1]
    gates, candidate = slice(0, 2 * units), slice(2 * units, None)
    to_gates, to_candidate = (p.recurrent[part].transpose(1, 0) for part in (gates, candidate))
    gate_bias, candidate_bias = p.biases[1, gates], p.biases[1, candidate]

    def blend(base: Symbol, total: Symbol, keep: Symbol, old: Symbol) -> Symbol:
        return (1 - keep) * p.activate(1, total + base) + keep * old

    def step(row: Tensor, state: Tensor) -> list[Tensor]:
        opened = (state @ to_gates).map(
            lambda total, base, bias: p.activate(0, total + base + bias), row[:, gates], gate_bias
        )
        base, keep, reset = row[:, candidate], opened[:, :units], opened[:, units:]
        if p.linear_before_reset:
            total = (state @ to_candidate + candidate_bias) * reset
        else:
            total = (state * reset) @ to_candidate + candidate_bias
        return [base.map(blend, total, keep, state)]

    return unroll(step, p.driven(p.biases[0]), p.states, p.reverse, p.lengths)


def _lstm(p: _Pass) -> list[Tensor]:
    units = p.recurrent.shape[1]

    def reordered(x: Tensor, order: Sequence[int]) -> Tensor:
        """ONNX stacks the gates as input, output, forget, cell."""
        kept = [at for at in order if at != 2 or not p.input_forget]
        return stacked([x[at * units : (at + 1) * units] for at in kept])

    gates = [reordered(each, (0, 2, 3, 1)) for each in (p.weights, p.recurrent, p.biases.sum(0))]
    operands = [each.reshape(each.shape[0] * units, *each.shape[2:]) for each in gates]
    operands += [] if p.peepholes is None else [reordered(p.peepholes, (0, 2, 1))]
    operands += [] if p.lengths is None else [p.lengths]
    layer = UnidirectionalSequenceLstmDescriptor(
        cifg_enabled=p.input_forget,
        cifg_keeps_input=True,
        peephole_enabled=p.peepholes is not None,
        lengths_enabled=p.lengths is not None,
        time_major=True,
        reverse=p.reverse,
        clipping_thres_gate=p.clip,
        gate_activation=p.activations[0],
        activation_func=p.activations[1],
        hidden_activation=p.activations[2],
    )
    return p.x.network.add_layer(layer, p.x, *p.states, *operands)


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
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> list[Tensor]:
    require(x.rank == recurrent.rank == 3, f"X and R have rank 3, not {x.info}, {recurrent.info}")
    require(clip >= 0, "clip cannot be negative")
    order, sides = (1, 0, 2) if layout else (0, 1, 2), 1 + (direction == "bidirectional")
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
        checked("an initial state", each, state_shape).transpose(*order)
        for each in (initial_h, initial_c)[: cell.states]
    ]
    functions = _functions(
        activations or cell.activations * sides, activation_alpha, activation_beta
    )
    count = len(cell.activations)
    require(len(functions) >= count * sides, f"it needs {count * sides} activations")
    passes = [
        _Pass(
            x,
            weights[side],
            recurrent[side],
            biases[side],
            lengths,
            [state[side] for state in states],
            None if peepholes is None else peepholes[side],
            functions[side * count :],
            clip,
            bool(side) or direction == "reverse",
            bool(linear_before_reset),
            bool(input_forget),
        )
        for side in range(sides)
    ]
    *finals, sequences = zip(*map(cell.build, passes), strict=True)
    states = [stacked(each) for each in finals]
    if lengths is not None:
        # As in ONNX Runtime, an empty sequence ends in zeros. The specification does not say.
        used = lengths.reshape(batch, 1)
        states = [each.map(lambda v, n: call("where", n > 0, v, 0), used) for each in states]
    sequence = stacked(sequences, 1).transpose(*((2, 0, 1, 3) if layout else range(4)))
    return [each.cast(dtype) for each in (sequence, *(s.transpose(*order) for s in states))]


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


operator_family(
    recurrence,
    RNN=_Cell(_rnn, 1, 1, ("Tanh",)),
    GRU=_Cell(_gru, 3, 1, ("Sigmoid", "Tanh")),
    LSTM=_Cell(_lstm, 4, 2, ("Sigmoid", "Tanh", "Tanh")),
)
