"""Reciprocal, inverse square root and logarithm of int32 values, with LiteRT's roundings.

The numbers here are int32s read as fixed-point. Of the 31 bits after the sign, the first few are
*integer bits*, and the rest come after the point. A product has as many integer bits as its two
factors have together.
"""

from __future__ import annotations

import math
from typing import Any

from armpy.expressions import Symbol, call
from armpy.layers.quantized.fixed_point import rounding_shift
from armpy.tensor import DataType

_ONE = 2**31 - 1


def bit_length(x: Symbol) -> Symbol:
    """`int.bit_length` for an int32 that is not negative, read from the exponent of a float32.

    The bit after the leading one is cleared first, so that the conversion cannot round up to the
    next power of two.
    """
    exponent = (x & ~(x >> 1)).cast("float32").bitcast("int32") >> 23
    return call("max", exponent - 126, 0)


def reciprocal(x: Symbol) -> Symbol:
    """The multiplier of 1 / x, for a positive x. Its exponent is `1 - bit_length(x)`."""
    return _one_over_one_plus(((x << (31 - bit_length(x))) - 2**30) << 1)


def inverse_root(x: Symbol) -> Symbol:
    """The multiplier of 1 / sqrt(x), by five Newton steps on numbers with 3 integer bits."""
    pairs = _missing_bit_pairs(x)
    normal = call("where", pairs < 0, x >> 2, x << 2 * call("max", pairs, 0))
    half, root = ((normal >> 1) + 1) >> 1, x * 0 + 2**28
    for _ in range(5):
        cube = _doubled(_times(_times(root, root), root), 6)
        root = _doubled(_times(root, 3 * 2**27) - _times(half, cube), 3)
    root = _times(root, _fixed(0.5**0.5)) << call("max", pairs - 11, 0)
    return call("where", x > 1, root, _ONE)


def inverse_root_exponent(x: Symbol) -> Symbol:
    """The exponent that goes with the multiplier that `inverse_root` gives."""
    return call("where", x > 1, call("min", _missing_bit_pairs(x) - 11, 0), 0)


def logarithm(x: Symbol) -> Symbol:
    """The natural logarithm of a number of at least 1 with 12 integer bits. The result has 5.

    Powers of the square root of 2 are divided out, and a ratio of polynomials gives the logarithm
    of what remains.
    """
    root_half, fourth_root = _fixed(0.5**0.5), 2**0.25
    whole, halved = bit_length(x), bit_length(_times(x, root_half))
    rest = call("min", _doubled(_times(x << (31 - whole), root_half), 1), _doubled(x, 31 - halved))
    doublings = call("max", 4 * (whole - 20) + 1, 4 * (halved - 19) - 1) << 23

    middle = _fixed(1 / fourth_root)
    mean, gap = _half_sum(rest, middle), 2 * (rest - middle)
    square = _times(gap, gap)
    above = _times(gap, rest) + _times(_times(gap, square), _fixed(11 / 240 * fourth_root))
    series = _fixed(2 / fourth_root - fourth_root) + gap + _times(square, _fixed(fourth_root / 20))
    below = _times(mean, series) + _times(gap, _fixed(fourth_root / 4))
    ratio = _times(rounding_shift(above, 5), _one_over_one_plus(below))
    return (_times(doublings, _fixed(math.log(2))) + ratio) << 1


def _one_over_one_plus(x: Symbol) -> Symbol:
    """`1 / (1 + x)` for x from 0 to 1, by three Newton steps on numbers with 2 integer bits."""
    half = _half_sum(x, _ONE)
    estimate = _times(half, _fixed(-32 / 17, 2)) + _fixed(48 / 17, 2)
    for _ in range(3):
        estimate = estimate + (_times(estimate, 2**29 - _times(half, estimate)) << 2)
    return _doubled(estimate, 1)


def _missing_bit_pairs(x: Symbol) -> Symbol:
    """How many times x must be multiplied by 4 to lie between `2**27` and `2**29`."""
    return (29 - bit_length(x)) >> 1


def _fixed(value: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(value, 31 - integer_bits))


def _times(a: Symbol, b: Any) -> Symbol:
    return call("multiply_high", a, b)


def _doubled(x: Symbol, times: Any) -> Symbol:
    """A left shift that saturates."""
    return call("clip", x.cast("int64") << times, *DataType.INT32.limits).cast("int32")


def _half_sum(a: Symbol, b: int) -> Symbol:
    return ((a.cast("int64") + b + 1) >> 1).cast("int32")
