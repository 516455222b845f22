"""LiteRT interpolates int16 curves between a few nodes, and so is many steps off the true ones.

Each is worked out here for all 65,536 inputs, which leaves a run one lookup.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from armpy.expressions import Symbol, call, evaluate, trace, typed
from armpy.layers.fixed_point import is_narrow, scale_of, scaled, zero_of
from armpy.layers.lookup_tables import picked
from armpy.network import Tensor
from armpy.tensor import Array, DataType, TensorInfo

Curve = Callable[[Array], Array]
_LOW, _HIGH = -(2**15), 2**15 - 1
#: Every input, in the order in which it indexes a table.
_INPUTS = np.arange(2**16).astype(np.int16).astype(np.int64)


def is_symmetric_int16(*infos: TensorInfo) -> bool:
    return is_narrow(*infos) and all(x.dtype is DataType.INT16 and not zero_of(x) for x in infos)


def _round(x: Array) -> Array:
    return np.trunc(x + np.copysign(0.5, x))


def _nodes(curve: Curve, positions: Array) -> Array:
    """Each node moves by half of the error that a straight line makes halfway to the next."""
    with np.errstate(all="ignore"):
        exact, middles = (
            np.nan_to_num(curve(at)).clip(-(2.0**40), 2.0**40).astype(np.float64)
            for at in (positions, (positions[:-1] + positions[1:]) / 2)
        )
    nodes = _round(exact)
    nodes[:-1] -= _round((_round((exact[1:] + nodes[:-1]) / 2) - _round(middles)) / 2)
    return nodes.astype(np.int64)


def _table(curve: Curve, first: float, last: float, span: float) -> Array:
    """The int16 inputs cover `first` to `last`, and the int16 outputs cover `span`."""
    nodes = _nodes(lambda at: curve(at) * (2**16 / span), np.linspace(first, last, 513))
    nodes, index = nodes.clip(_LOW, _HIGH), 256 + (_INPUTS >> 7)
    return (nodes[index] + ((np.diff(nodes)[index] * (_INPUTS & 127) + 64) >> 7)).astype(np.int16)


def interpolated(formula: Callable[[Symbol], Symbol], x: Tensor, output: TensorInfo) -> Tensor:
    """Where the formula is undefined, the curve keeps to the limit that it tends to at 0."""
    expression, scale = typed(trace(formula, 1), (DataType.FLOAT64,)), float(scale_of(x.info))
    span = float(scale_of(output)) * (_HIGH - _LOW)
    at_zero = evaluate(expression, [np.zeros(())])
    limit = (_HIGH if at_zero > 0 else _LOW) * float(scale_of(output))

    def curve(at: Array) -> Array:
        values = evaluate(expression, [at])
        return values if np.isfinite(at_zero) else np.where(at > 0, values, limit)

    table = _table(curve, _LOW * scale, _HIGH * scale, span)
    return picked(table, x.stored()).labelled(output.quantization)


def tanh(x: Tensor) -> Tensor:
    """In steps of 2**-15, from a logistic curve with 24 nodes to the unit."""
    factor = float(scale_of(x.info)) * 3 * 2**12
    places = int(np.clip(15 - np.frexp(factor)[1], 0, 31))
    at = (_INPUTS * min(int(factor * 2**places), 2**31) + (1 << places >> 1)) >> places
    nodes = _nodes(lambda t: 2**16 / (1 + np.exp(-t)), np.arange(256) / 24).clip(0, 2**16 - 1)
    above = np.interp(np.abs(at) / 256, np.arange(256), nodes, right=2**16 - 1) - 2**15
    return picked((np.sign(at) * _round(above)).astype(np.int16), x.stored())


def softmax(x: Tensor, beta: float) -> Tensor:
    """In steps of 2**-15. Powers stop falling at exp(-10), and a table inverts their sum."""
    ratio = float(scale_of(x.info)) * beta / (10 / (_HIGH - _LOW))
    exponents = x.map(
        lambda each, top: (
            call("clip", scaled(each.cast("int32") - top, ratio), -(2**16 - 1), 0) + _HIGH
        ),
        x.stored().max([-1], True),
    )
    powers = picked(_table(np.exp, -10, 0, 2), exponents).cast("int32")
    total = powers.sum([-1], True)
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
