"""The steps of the plain RNN and of the GRU."""

from __future__ import annotations

from collections.abc import Callable

from armpy.expressions import Symbol
from armpy.layers.recurrent.tracing import StepFunction, split_gates
from armpy.network import Tensor

Curve = Callable[[Symbol], Symbol]


def rnn_step(weights: Tensor, activation: Curve) -> StepFunction:
    """`state = activation(weights @ state + slice)`, with weights of (directions, units, units)."""

    def step(driven: Tensor, state: Tensor) -> list[Tensor]:
        return [(state @ weights.transpose(0, 2, 1)).map(lambda a, b: activation(a + b), driven)]

    return step


def gru_step(
    weights: Tensor, bias: Tensor, gate_curve: Curve, new_curve: Curve, linear_before_reset: bool
) -> StepFunction:
    """The gates are stacked in the order update, reset, candidate.

    The recurrent weights are (directions, 3 * units, units), and their bias is (directions,
    3 * units). With `linear_before_reset`, the reset gate scales the candidate's product instead of
    the state that enters it.
    """
    units, matrix = weights.shape[2], weights.transpose(0, 2, 1)

    def step(driven: Tensor, state: Tensor) -> list[Tensor]:
        *gates_driven, new_driven = split_gates(driven, 3)
        *gate_biases, new_bias = split_gates(bias[:, None], 3)
        if linear_before_reset:
            *gate_sums, new_sums = split_gates(state @ matrix, 3)
        else:
            gate_sums = split_gates(state @ matrix[..., : 2 * units], 2)
        keep, reset = (
            sums.map(lambda total, base, bias: gate_curve(total + base + bias), *others)
            for sums, *others in zip(gate_sums, gates_driven, gate_biases, strict=True)
        )
        if linear_before_reset:
            share = new_sums.map(lambda total, bias, reset: (total + bias) * reset, new_bias, reset)
        else:
            share = (state * reset) @ matrix[..., 2 * units :] + new_bias

        def blend(total: Symbol, base: Symbol, keep: Symbol, old: Symbol) -> Symbol:
            return (1 - keep) * new_curve(total + base) + keep * old

        return [share.map(blend, new_driven, keep, state)]

    return step
