"""Multiplies integers by real factors, with roundings that are the same on every device."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from armpy.expressions import Symbol, as_symbol, call
from armpy.layers.positions import Table
from armpy.layers.quantized.scales import saturated
from armpy.network import Tensor
from armpy.network.primitives.arithmetic import Arithmetic
from armpy.sizes import Size
from armpy.tensor import Array, DataType, TensorInfo


def split_scale(scale: npt.ArrayLike) -> tuple[Array, Array]:
    """Split a real factor into a multiplier and an exponent.

    `scale = multiplier * 2 ** (exponent - 31)`, where the multiplier has 31 significant bits. A
    factor below `2**-32` gives 0 for both, and one above `2**29` is taken as `2**29`.
    """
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
    """Shift an int32 right by `places_less_one + 1`, rounding ties away from zero.

    The last place is shifted separately, after a 1 has been added. Adding half of the divisor
    first, as is usual, could overflow.
    """
    return (((x + (x >> 31)) >> places_less_one) + 1) >> 1


def scaled(x: Symbol, scale: npt.ArrayLike) -> Symbol:
    """Multiply an int32 by a real factor as TFLite does: the product rounds, and then the shift."""
    if np.array_equal(scale, 1):
        return x
    return multiplied(x, *(int(each) for each in split_scale(scale)))


def multiplied(x: Symbol, multiplier: int, exponent: int) -> Symbol:
    """`scaled`, for a factor that has been split into a multiplier and an exponent."""
    if type(exponent) is Size:
        return _either_way(x, *(as_symbol(each).cast("int32") for each in (multiplier, exponent)))
    if exponent > 0:
        most = (2**31 - 1) >> exponent
        x = call("clip", x, -most, most) << exponent
    high = call("multiply_high", x, multiplier)
    return rounding_shift(high, -exponent - 1) if exponent < 0 else high


def multiplied_by_operand(x: Symbol, multiplier: Symbol, exponent: Symbol) -> Symbol:
    """`multiplied`, for a multiplier and an exponent that are known only at run time."""
    high = call("multiply_high", x << call("max", exponent, 0), multiplier)
    return call("where", exponent < 0, rounding_shift(high, call("max", ~exponent, 0)), high)


def _either_way(x: Symbol, multiplier: Symbol, exponent: Symbol) -> Symbol:
    """`multiplied_by_operand`, for values that the left shift could overflow."""
    left = call("max", exponent, 0)
    # A value that is clipped here saturates anyway.
    most = np.int32(2**31 - 1) >> left
    high = call("multiply_high", call("clip", x, -most, most) << left, multiplier)
    return call("where", exponent < 0, rounding_shift(high, call("max", ~exponent, 0)), high)


def rounding_divide(x: Symbol, count: Any) -> Symbol:
    """Divide an integer by a positive one, rounding ties away from zero."""
    return call("where", x < 0, x - (count >> 1), x + (count >> 1)) / count


def requantized(sums: Tensor, scales: Table, output: TensorInfo, arithmetic: str) -> Tensor:
    """Multiply int32 or int64 sums by `scales`, and store them in the output's quantisation.

    There is one scale, or one for each channel. They enter the network as tensors and not as
    literals, so that layers which differ only in their scales share a kernel. Only `NEAREST`
    takes scales that a layer computes.
    """
    if arithmetic == Arithmetic.NEAREST:
        return _rounded_once(sums, scales, output).labelled(output.quantization)
    assert not isinstance(scales, Tensor)
    if sums.dtype is DataType.INT64:
        result = _by_short_multiplier(sums, scales, output)
    else:
        result = _rounded_twice(sums, scales, output)
    return result.labelled(output.quantization)


def _rounded_twice(sums: Tensor, scales: Array, output: TensorInfo) -> Tensor:
    """TFLite's rule for int32 sums. Factors below a half, the usual case, need no left shift."""
    multipliers, exponents = split_scale(scales)
    exponents = np.where(multipliers == 0, np.int32(-1), exponents)  # any shift suits a factor of 0
    if (exponents < 0).all():
        return sums.map(
            lambda x, m, right: saturated(
                rounding_shift(call("multiply_high", x, m), right), output
            ),
            multipliers,
            np.asarray(-exponents - 1),
        )
    return sums.map(
        lambda x, m, exponent: saturated(_either_way(x, m, exponent), output),
        multipliers,
        exponents,
    )


def _by_short_multiplier(sums: Tensor, scales: Array, output: TensorInfo) -> Tensor:
    """TFLite's rule for int64 sums, with one rounding in which ties go up.

    A sum may have 48 bits, so the multiplier gets only 15 and the product still fits an int64.
    """
    multipliers, exponents = short_multiplier(np.minimum(scales, 2.0**14 - 1))
    return sums.map(
        lambda x, multiplier, right: saturated((((x * multiplier) >> right) + 1) >> 1, output),
        np.asarray(multipliers),
        np.asarray(14 - exponents, np.int64),
    )


def _rounded_once(sums: Tensor, scales: Table, output: TensorInfo) -> Tensor:
    """Multiply in int64 and round once, with ties away from zero.

    The sums are first clipped to the range in which the output does not saturate. The product then
    fits an int64 even though the multiplier has 52 fractional bits (44 for a 16-bit output).
    """
    span = 2.0 ** (8 * output.dtype.itemsize)
    places = 60 - 8 * output.dtype.itemsize
    wide: Any = scales if isinstance(scales, Tensor) else np.asarray(scales, np.float64)
    kept = np.minimum(wide, span)

    def nearest(x: Symbol, most: Symbol, multiplier: Symbol) -> Symbol:
        product = call("clip", x.cast("int64"), -most, most) * multiplier
        whole = (product + (product >> 63) + 2 ** (places - 1)) >> places
        return saturated(whole.cast("int32"), output)

    reals = np.ceil(np.minimum(span / kept, 2.0**60)), np.ceil(kept * 2.0**places)
    return sums.map(
        nearest, *(x.cast("int64") if isinstance(x, Tensor) else np.int64(x) for x in reals)
    )


def within_int32(total: Symbol) -> Symbol:
    """Convert an int64 that is not negative to int32, saturating."""
    return call("min", total, 2**31 - 1).cast("int32")
