"""The plain RNN, and the clipping that every kind of recurrent cell offers."""

from __future__ import annotations

from collections.abc import Callable

from armpy.expressions import Symbol, call
from armpy.layers.control.unrolling import unroll
from armpy.network import Tensor


def clipped(x: Symbol, bound: float) -> Symbol:
    """Keep `x` within `bound` of zero. A bound of 0 means no clipping."""
    return call("clip", x, -bound, bound) if bound else x


def unroll_rnn(
    driven: Tensor,
    state: Tensor,
    weights: Tensor,
    activation: Callable[[Symbol], Symbol],
    reverse: bool = False,
    lengths: Tensor | None = None,
) -> list[Tensor]:
    """`unroll` for `state = activation(state @ weights.T + row)`, over the rows of `driven`.

    `driven` is the sequence after its own weights and bias have been applied.
    """
    recurrent = weights.transpose(1, 0)

    def step(row: Tensor, state: Tensor) -> list[Tensor]:
        return [(state @ recurrent).map(lambda a, b: activation(a + b), row)]

    return unroll(step, driven, [state], reverse, lengths)
