"""LiteRT interpolates int16 curves between a few nodes, and so is many steps off the true ones.

Each is worked out here for all 65,536 inputs, which leaves a run one lookup.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from armpy.expressions import Symbol, call, evaluate, trace, typed
from armpy.layers.quantized.fixed_point import is_narrow, scale_of, scaled, zero_of
from armpy.layers.quantized.lookup_tables import picked
from armpy.network import Tensor
from armpy.tensor import Array, DataType, TensorInfo

Curve = Callable[[Array], Array]
Real = float | np.float32
_LOW, _HIGH = -(2**15), 2**15 - 1
#: Every input, in the order in which it indexes a table.
_INPUTS = np.arange(2**16).astype(np.int16).astype(np.int64)


def is_symmetric_int16(*infos: TensorInfo) -> bool:
    return is_narrow(*infos) and all(x.dtype is DataType.INT16 and not zero_of(x) for x in infos)


def _round(x: Array) -> Array:
    return np.trunc(x.astype(np.float64) + np.copysign(0.5, x)).astype(x.dtype)


def _nodes(curve: Curve, positions: Array, step: Real) -> Array:
    """Each node moves by half of the error that a straight line makes halfway to the next."""
    with np.errstate(all="ignore"):
        exact, middles = (
            np.nan_to_num(curve(at)).clip(-(2.0**40), 2.0**40)
            for at in (positions, positions[:-1] + step / 2)
        )
    nodes = _round(exact)
    nodes[:-1] -= _round((_round((exact[1:] + nodes[:-1]) / 2) - _round(middles)) / 2)
    return nodes.astype(np.int64)


def _table(curve: Curve, first: Real, last: Real, span: Real) -> Array:
    """The int16 inputs cover `first` to `last`, and the int16 outputs cover `span`.

    It is worked out in the type of those numbers.
    """
    step = (last - first) / 512
    positions = first + np.arange(513, dtype=type(step)) * step
    nodes = _nodes(lambda at: curve(at) * (2**16 / span), positions, step)
    nodes, index = nodes.clip(_LOW, _HIGH), 256 + (_INPUTS >> 7)
    return (nodes[index] + ((np.diff(nodes)[index] * (_INPUTS & 127) + 64) >> 7)).astype(np.int16)


def interpolated(formula: Callable[[Symbol], Symbol], x: Tensor, output: TensorInfo) -> Tensor:
    """Where the formula is undefined, the curve keeps to the limit that it tends to at 0."""
    expression, scale = typed(trace(formula, 1), (DataType.FLOAT64,)), scale_of(x.info)
    span = scale_of(output) * _HIGH - scale_of(output) * _LOW
    at_zero = evaluate(expression, [np.zeros(())])
    limit = (_HIGH if at_zero > 0 else _LOW) * scale_of(output)

    def curve(at: Array) -> Array:
        values = evaluate(expression, [at.astype(np.float64)]).astype(np.float32)
        return values if np.isfinite(at_zero) else np.where(at > 0, values, limit)

    table = _table(curve, _LOW * scale, _HIGH * scale, span)
    return picked(table, x.stored())


def logistic(x: Tensor) -> Tensor:
    """In steps of 2**-15."""
    negative, upper = _sigmoid(x.info, 9)
    upper = np.minimum(upper, _HIGH << 10)
    table = np.where(negative, 2**25 - upper - 1, upper) + 2**9 >> 10
    return picked(table.astype(np.int16), x.stored())


def tanh(x: Tensor) -> Tensor:
    """In steps of 2**-15, as the logistic curve of twice the input."""
    negative, upper = _sigmoid(x.info, 8)
    table = np.where(negative, 2**23 - upper - 1, upper - 2**23) + 2**7 >> 8
    return picked(table.astype(np.int16), x.stored())


def _sigmoid(x: TensorInfo, bits: int) -> tuple[Array, Array]:
    """Which inputs count as negative, and the logistic curve of each one's magnitude.

    The curve has 24 nodes to the unit, which lie `2**bits` apart. So it gains that many bits.
    """
    factor = float(scale_of(x)) * 3 * 2**12
    places = int(np.clip(15 - np.frexp(factor)[1], 0, 31))
    at = (_INPUTS * min(int(factor * 2**places), 2**31) + (1 << places >> 1)) >> places
    # Each node moves by half of its height above the line between the midpoints on either side.
    exact = 2**16 / (1 + np.exp(-np.arange(-1, 510) / 48))
    nodes = _round(exact[1::2] + (exact[1::2] - (exact[:-1:2] + exact[2::2]) / 2) / 2)
    upper = np.interp(np.abs(at) / 2**bits, np.arange(256), [*nodes, 2**16 - 1])
    return at < 0, (upper * 2**bits).astype(np.int64)


def interpolated_softmax(x: Tensor, beta: float, axis: int) -> Tensor:
    """In steps of 2**-15. Powers stop falling at exp(-10), and a table inverts their sum."""
    ratio = float(scale_of(x.info)) * beta / (10 / (_HIGH - _LOW))
    exponents = x.map(
        lambda each, top: (
            call("clip", scaled(each.cast("int32") - top, ratio), -(2**16 - 1), 0) + _HIGH
        ),
        x.stored().max([axis], True),
    )
    powers = picked(_table(np.exp, -10, 0, 2), exponents).cast("int32")
    total = powers.sum([axis], True)
    # The leading bit's place is a float's exponent. Without its low bits, the sum converts exactly.
    places = total.map(lambda each: ((each >> 8).cast("float32").bitcast("int32") >> 23) - 119)
    fraction = total.map(
        lambda each, top: np.minimum(((((each << (30 - top)) >> 13) + 1) >> 1) - 3 * 2**15, _HIGH),
        places,
    )
    reciprocal = picked(_table(lambda t: 1 / (1 + t), 0, 1, 2), fraction)

    def share(power: Symbol, factor: Symbol, top: Symbol) -> Symbol:
        return call("min", (((power * factor) >> (top - 1)) + 1) >> 1, _HIGH).cast("int16")

    return powers.map(share, reciprocal, places)
