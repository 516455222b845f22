"""LiteRT's int16 activations, which interpolate between a few hundred nodes.

They can be many steps off the true functions. Each is worked out here for all 65,536 inputs, so
that running one is a single lookup.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from armpy.expressions import Symbol, evaluate, trace, typed
from armpy.layers.quantized.lookup_tables import table_entries
from armpy.layers.quantized.scales import scale_of
from armpy.network import Tensor
from armpy.tensor import Array, DataType, TensorInfo

Curve = Callable[[Array], Array]
Real = float | np.float32
LOWEST, HIGHEST = -(2**15), 2**15 - 1
#: Every int16, in a table's order: the negative ones come last, where a negative index looks.
_INPUTS = np.arange(2**16).astype(np.int16).astype(np.int64)


def _round(x: Array) -> Array:
    return np.trunc(x.astype(np.float64) + np.copysign(0.5, x)).astype(x.dtype)


def _nodes(curve: Curve, positions: Array, step: Real) -> Array:
    """The curve's rounded values at `positions`, adjusted to spread the interpolation's error.

    A straight line to the next node misses the curve at its midpoint. Each node is moved by half of
    that error.
    """
    with np.errstate(all="ignore"):
        exact, middles = (
            np.nan_to_num(curve(at)).clip(-(2.0**40), 2.0**40)
            for at in (positions, positions[:-1] + step / 2)
        )
    nodes = _round(exact)
    nodes[:-1] -= _round((_round((exact[1:] + nodes[:-1]) / 2) - _round(middles)) / 2)
    return nodes.astype(np.int64)


def interpolation_table(curve: Curve, first: Real, last: Real, span: Real) -> Array:
    """The curve at every int16 input, interpolated between 513 nodes.

    The inputs cover the real range from `first` to `last`, and the outputs cover a range of length
    `span`. The nodes are computed in the floating type of those three numbers.
    """
    step = (last - first) / 512
    positions = first + np.arange(513, dtype=type(step)) * step
    nodes = _nodes(lambda at: curve(at) * (2**16 / span), positions, step)
    nodes, index = nodes.clip(LOWEST, HIGHEST), 256 + (_INPUTS >> 7)
    return (nodes[index] + ((np.diff(nodes)[index] * (_INPUTS & 127) + 64) >> 7)).astype(np.int16)


def interpolated(formula: Callable[[Symbol], Symbol], x: Tensor, output: TensorInfo) -> Tensor:
    """Apply the formula through `interpolation_table`.

    If it is not finite at 0, as `log` and `rsqrt` are not, inputs of 0 or less saturate on the side
    that the formula tends to.
    """
    expression, scale = typed(trace(formula, 1), (DataType.FLOAT64,)), scale_of(x.info)
    span = scale_of(output) * HIGHEST - scale_of(output) * LOWEST
    at_zero = evaluate(expression, [np.zeros(())])
    limit = (HIGHEST if at_zero > 0 else LOWEST) * scale_of(output)

    def curve(at: Array) -> Array:
        values = evaluate(expression, [at.astype(np.float64)]).astype(np.float32)
        return values if np.isfinite(at_zero) else np.where(at > 0, values, limit)

    table = interpolation_table(curve, LOWEST * scale, HIGHEST * scale, span)
    return table_entries(table, x.stored())


def logistic(x: Tensor) -> Tensor:
    """The sigmoid, stored with a scale of `2**-15`."""
    negative, upper = _sigmoid(x.info, 9)
    upper = np.minimum(upper, HIGHEST << 10)
    table = np.where(negative, 2**25 - upper - 1, upper) + 2**9 >> 10
    return table_entries(table.astype(np.int16), x.stored())


def tanh(x: Tensor) -> Tensor:
    """The tanh, stored with a scale of `2**-15`. It is computed as `2 * sigmoid(2 * x) - 1`."""
    negative, upper = _sigmoid(x.info, 8)
    table = np.where(negative, 2**23 - upper - 1, upper - 2**23) + 2**7 >> 8
    return table_entries(table.astype(np.int16), x.stored())


def _sigmoid(x: TensorInfo, bits: int) -> tuple[Array, Array]:
    """For every int16 input: whether it counts as negative, and the sigmoid of its magnitude.

    The nodes lie 1/24 apart, and have 16 fractional bits. The position between two nodes has `bits`
    bits, so the result has `16 + bits` fractional bits. With 9 it is `sigmoid(x)`, and with 8 it is
    `sigmoid(2 * x)`.
    """
    factor = float(scale_of(x)) * 3 * 2**12
    places = int(np.clip(15 - np.frexp(factor)[1], 0, 31))
    at = (_INPUTS * min(int(factor * 2**places), 2**31) + (1 << places >> 1)) >> places
    # The curve is also sampled midway between the nodes. Each node is raised by half of its height
    # above the line that joins the samples on either side, to spread the interpolation's error.
    exact = 2**16 / (1 + np.exp(-np.arange(-1, 510) / 48))
    nodes = _round(exact[1::2] + (exact[1::2] - (exact[:-1:2] + exact[2::2]) / 2) / 2)
    upper = np.interp(np.abs(at) / 2**bits, np.arange(256), [*nodes, 2**16 - 1])
    return at < 0, (upper * 2**bits).astype(np.int64)
