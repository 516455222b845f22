"""Exponential, sigmoid and tanh in fixed point, computed on the host with gemmlowp's roundings.

gemmlowp is the library whose arithmetic LiteRT uses for its integer LSTM and its 8-bit softmax. A
table here has an entry for every int16 argument, and is indexed by that argument, so the negative
ones are at its end. Its entries have 15 fractional bits.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy.tensor import Array

ONE = 2**15 - 1


@functools.cache
def sigmoid_table() -> Array:
    """The sigmoid of every int16 that has 3 integer bits."""
    x = _arguments()
    upper = np.minimum(2 * _two_over_one_plus(exp_below_zero(-abs(x), 3)), ONE)
    return np.select([x > 0, x < 0], [upper, ONE - upper], 2**14).astype(np.int16)


@functools.cache
def tanh_table(integer_bits: int) -> Array:
    """The tanh of every int16 that has this many integer bits."""
    x = _arguments()
    magnitude = 4 * (_two_over_one_plus(exp_below_zero(-abs(x), integer_bits + 1)) - 2**13)
    return (np.sign(x) * np.minimum(magnitude, ONE)).astype(np.int16)


def _arguments() -> Array:
    return np.arange(2**16, dtype=np.uint16).view(np.int16).astype(np.int64)


def _times(a: Array, b: Array | int, fraction_bits: int = 15) -> Array:
    return np.right_shift(a * b + 2 ** (fraction_bits - 1), fraction_bits)


def _fixed(value: float, fraction_bits: int = 15) -> int:
    return round(math.ldexp(value, fraction_bits))


def exp_below_zero(x: Array, integer_bits: int, bits: int = 15) -> Array:
    """`exp(x)` for negative fixed-point numbers that have `bits` bits after the sign.

    A Taylor series about -1/8 covers the part of x between -1/4 and 0. Each set bit in the rest of
    x then multiplies the result by a constant. The result has no integer bits.
    """
    times = functools.partial(_times, fraction_bits=bits)
    fixed = functools.partial(_fixed, fraction_bits=bits)
    quarter = 2 ** (bits - 2 - integer_bits)
    fraction = x % quarter - quarter
    d = (fraction << integer_bits) + fixed(1 / 8)
    square = times(d, d)
    higher = ((times(square, square) + 2) >> 2) + times(square, d)
    series = d + ((times(higher, fixed(1 / 3)) + square + 1) >> 1)
    centre = fixed(math.exp(-1 / 8))
    result = np.minimum(centre + times(series, centre), 2**bits - 1)
    for bit in range(integer_bits + 2):
        scaled = times(result, fixed(math.exp(-(2**bit) / 4)))
        result = np.where((fraction - x) & (quarter << bit), scaled, result)
    return result


def _two_over_one_plus(x: Array) -> Array:
    """`2 / (1 + x)` for x from 0 to 1, by three Newton steps. The result has 13 fractional bits."""
    half = (x + ONE + 1) >> 1
    estimate = _fixed(48 / 17, 13) + _times(half, _fixed(-32 / 17, 13))
    for _ in range(3):
        estimate = estimate + 4 * _times(estimate, 2**13 - _times(half, estimate))
    return estimate
