"""Sigmoid and tanh of every 16-bit fixed-point number, with gemmlowp's roundings.

A table has 15 fractional bits, and is indexed by the int16 itself: negatives count from the end.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy.tensor import Array

ONE = 2**15 - 1


@functools.cache
def sigmoid_table() -> Array:
    """For arguments with 3 integer bits."""
    x = _arguments()
    upper = np.minimum(2 * _two_over_one_plus(_exp(-abs(x), 3)), ONE)
    return np.select([x > 0, x < 0], [upper, ONE - upper], 2**14).astype(np.int16)


@functools.cache
def tanh_table(integer_bits: int) -> Array:
    x = _arguments()
    magnitude = 4 * (_two_over_one_plus(_exp(-abs(x), integer_bits + 1)) - 2**13)
    return (np.sign(x) * np.minimum(magnitude, ONE)).astype(np.int16)


def _arguments() -> Array:
    return np.arange(2**16, dtype=np.uint16).view(np.int16).astype(np.int64)


def _times(a: Array, b: Array | int) -> Array:
    return np.right_shift(a * b + 2**14, 15)


def _fixed(value: float, fraction_bits: int = 15) -> int:
    return round(math.ldexp(value, fraction_bits))


def _exp(x: Array, integer_bits: int) -> Array:
    """For x below 0: a Taylor series about -1/8, times a factor for each higher bit."""
    quarter = 2 ** (13 - integer_bits)
    fraction = x % quarter - quarter
    d = (fraction << integer_bits) + _fixed(1 / 8)
    square = _times(d, d)
    higher = ((_times(square, square) + 2) >> 2) + _times(square, d)
    series = d + ((_times(higher, _fixed(1 / 3)) + square + 1) >> 1)
    centre = _fixed(math.exp(-1 / 8))
    result = np.minimum(centre + _times(series, centre), ONE)
    for bit in range(integer_bits + 2):
        scaled = _times(result, _fixed(math.exp(-(2**bit) / 4)))
        result = np.where((fraction - x) & (quarter << bit), scaled, result)
    return result


def _two_over_one_plus(x: Array) -> Array:
    """Three Newton steps. The result has 13 fractional bits."""
    half = (x + ONE + 1) >> 1
    estimate = _fixed(48 / 17, 13) + _times(half, _fixed(-32 / 17, 13))
    for _ in range(3):
        estimate = estimate + 4 * _times(estimate, 2**13 - _times(half, estimate))
    return estimate
