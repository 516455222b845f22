"""Ways to scale and round integers that give the same bits on every device."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from armpy.expressions import Symbol, call
from armpy.layers.quantized.scales import (
    saturated,
)
from armpy.network import Tensor
from armpy.network.primitives.arithmetic import Arithmetic
from armpy.tensor import Array, DataType, TensorInfo


def split_scale(scale: npt.ArrayLike) -> tuple[Array, Array]:
    """`scale = multiplier * 2 ** (exponent - 31)`, where the multiplier has 31 bits or is 0."""
    fraction, exponent = np.frexp(np.clip(np.asarray(scale, np.float64), -(2.0**29), 2.0**29))
    multiplier = np.floor(fraction * 2**31 + 0.5)
    carried = multiplier == 2**31
    multiplier, exponent = np.where(carried, 2**30, multiplier), exponent + carried
    kept = exponent >= -31
    return (multiplier * kept).astype(np.int32), (exponent * kept).astype(np.int32)


def short_multiplier(scale: npt.ArrayLike) -> tuple[Array, Array]:
    """`split_scale`, with a multiplier of 15 bits."""
    multiplier, exponent = split_scale(scale)
    return np.minimum((multiplier.astype(np.int64) + 2**15) >> 16, 2**15 - 1), exponent


def rounding_shift(x: Symbol, places_less_one: Any) -> Symbol:
    """Shift an int32 right, with ties away from zero. The last halving apart, none overflows."""
    return (((x + (x >> 31)) >> places_less_one) + 1) >> 1


def scaled(x: Symbol, scale: npt.ArrayLike) -> Symbol:
    """An int32 times one number, by TFLite's two roundings."""
    if np.array_equal(scale, 1):
        return x
    return multiplied(x, *(int(each) for each in split_scale(scale)))


def multiplied(x: Symbol, multiplier: int, exponent: int) -> Symbol:
    """`scaled`, for a scale that is split already."""
    if exponent > 0:
        most = (2**31 - 1) >> exponent
        x = call("clip", x, -most, most) << exponent
    high = call("multiply_high", x, multiplier)
    return rounding_shift(high, -exponent - 1) if exponent < 0 else high


def multiplied_by_operand(x: Symbol, multiplier: Symbol, exponent: Symbol) -> Symbol:
    """`multiplied`, for a scale that is known only when running."""
    high = call("multiply_high", x << call("max", exponent, 0), multiplier)
    return call("where", exponent < 0, rounding_shift(high, call("max", ~exponent, 0)), high)


def rounding_divide(x: Symbol, count: Any) -> Symbol:
    """An integer over a positive one, with ties away from zero."""
    return call("where", x < 0, x - (count >> 1), x + (count >> 1)) / count


def requantized(sums: Tensor, scales: Array, output: TensorInfo, arithmetic: str) -> Tensor:
    """Store int32 or int64 sums times `scales`, which are one number or one per channel.

    The scales are operands, so that layers which differ in nothing else share a kernel.
    """
    if arithmetic == Arithmetic.NEAREST:
        result = _rounded_once(sums, np.asarray(scales, np.float64), output)
    elif sums.dtype is DataType.INT64:
        result = _by_short_multiplier(sums, scales, output)
    else:
        result = _rounded_twice(sums, scales, output)
    return result.labelled(output.quantization)


def _rounded_twice(sums: Tensor, scales: Array, output: TensorInfo) -> Tensor:
    multipliers, exponents = split_scale(scales)
    if (exponents < 0).all():
        return sums.map(
            lambda x, m, right: saturated(
                rounding_shift(call("multiply_high", x, m), right), output
            ),
            multipliers,
            np.asarray(-exponents - 1),
        )

    def either_way(x: Symbol, multiplier: Symbol, exponent: Symbol) -> Symbol:
        left = call("max", exponent, 0)
        # Whatever the shift would push out of an int32 saturates the output anyway.
        most = np.int32(2**31 - 1) >> left
        high = call("multiply_high", call("clip", x, -most, most) << left, multiplier)
        right = call("max", ~exponent, 0)
        return saturated(call("where", exponent < 0, rounding_shift(high, right), high), output)

    return sums.map(either_way, multipliers, exponents)


def _by_short_multiplier(sums: Tensor, scales: Array, output: TensorInfo) -> Tensor:
    """Sums of 48 bits leave room for a multiplier of 15. Ties go up."""
    multipliers, exponents = short_multiplier(np.minimum(scales, 2.0**14 - 1))
    return sums.map(
        lambda x, multiplier, right: saturated((((x * multiplier) >> right) + 1) >> 1, output),
        np.asarray(multipliers),
        np.asarray(14 - exponents, np.int64),
    )


def _rounded_once(sums: Tensor, scales: Array, output: TensorInfo) -> Tensor:
    """Sums are first cut to what can still be stored, which leaves the multiplier 44 or 52 bits."""
    span = 2.0 ** (8 * output.dtype.itemsize)
    places, scales = 60 - 8 * output.dtype.itemsize, np.minimum(scales, span)

    def nearest(x: Symbol, most: Symbol, multiplier: Symbol) -> Symbol:
        product = call("clip", x.cast("int64"), -most, most) * multiplier
        whole = (product + (product >> 63) + 2 ** (places - 1)) >> places
        return saturated(whole.cast("int32"), output)

    return sums.map(
        nearest,
        np.asarray(np.ceil(np.minimum(span / scales, 2.0**60)), np.int64),
        np.asarray(np.ceil(scales * 2.0**places), np.int64),
    )


def within_int32(total: Symbol) -> Symbol:
    return call("min", total, 2**31 - 1).cast("int32")
