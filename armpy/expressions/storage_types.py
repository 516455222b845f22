"""Conversions to and from the storage-only types, such as float8 and int4, as ONNX defines them.

They are written with bit operations on ordinary types, so a backend only ever moves such a value as
bytes. A type of under 8 bits lies in the byte's lowest bits, as in `ml_dtypes`.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from armpy.expressions.tracing import Symbol, as_symbol, call
from armpy.tensor import DataType

#: How a value becomes a power of two: away from zero, towards zero, or to the nearest with ties up.
RoundMode = Literal["up", "down", "nearest"]


class _Format(NamedTuple):
    """A small float. The last three fields are bit patterns without a sign."""

    fraction_bits: int
    bias: int
    largest: int
    infinity: int | None = None
    nan: int | None = None


#: The types that end in "fnuz" have no -0. Its pattern is their only NaN.
_NEGATIVE_ZERO = 0x80
_FORMATS = {
    DataType.FLOAT8_E4M3FN: _Format(3, 7, 0x7E, nan=0x7F),
    DataType.FLOAT8_E4M3FNUZ: _Format(3, 8, 0x7F, nan=_NEGATIVE_ZERO),
    DataType.FLOAT8_E5M2: _Format(2, 15, 0x7B, infinity=0x7C, nan=0x7E),
    DataType.FLOAT8_E5M2FNUZ: _Format(2, 16, 0x7F, nan=_NEGATIVE_ZERO),
    DataType.FLOAT6_E2M3FN: _Format(3, 1, 0x1F),
    DataType.FLOAT6_E3M2FN: _Format(2, 3, 0x1F),
    DataType.FLOAT4_E2M1FN: _Format(1, 1, 0x07),
}
#: float8_e8m0fnu is a bare exponent with this bias. Its last pattern is NaN.
_E8M0_BIAS, _E8M0_NAN = 127, 0xFF


def working_type(dtype: DataType) -> DataType:
    """The smallest ordinary type that holds every value of a small type. Any other is itself."""
    if not dtype.is_storage_only or dtype is DataType.COMPLEX64:
        return dtype
    return DataType({"f": "float32", "i": "int8", "u": "uint8"}[dtype.value[0]])


def complex_parts(x: Symbol) -> tuple[Symbol, Symbol]:
    """The real and the imaginary part of a complex64."""
    bits = x.bitcast("uint64")
    return bits.cast("uint32").bitcast("float32"), (bits >> 32).cast("uint32").bitcast("float32")


def complex_from(real: Symbol, imaginary: Symbol) -> Symbol:
    """The complex64 with these float32 parts."""
    low, high = (each.bitcast("uint32").cast("uint64") for each in (real, imaginary))
    return (low | (high << 32)).bitcast(DataType.COMPLEX64)


def from_storage(x: Symbol, dtype: DataType) -> Symbol:
    """A value of a small type, exactly, in its working type; or the real part of a complex one."""
    if dtype is DataType.COMPLEX64:
        return complex_parts(x)[0]
    working = working_type(dtype)
    if working.is_integer:
        spare = 8 - dtype.bits
        return (x.bitcast(working) << spare) >> spare
    bits = x.bitcast("uint8").cast("int32")
    if dtype is DataType.FLOAT8_E8M0FNU:
        power = call("max", bits << 23, 1 << 22).bitcast("float32")  # 2**-127 is subnormal
        return call("where", bits == _E8M0_NAN, np.nan, power)

    form, sign = _FORMATS[dtype], 1 << (dtype.bits - 1)
    unsigned = bits & (sign - 1)
    normal = ((unsigned << (23 - form.fraction_bits)) + ((127 - form.bias) << 23)).bitcast(working)
    subnormal = unsigned.cast(working) * 2.0 ** (1 - form.bias - form.fraction_bits)
    size = call("where", unsigned < 1 << form.fraction_bits, subnormal, normal)
    if form.nan is not None:
        is_nan = bits == form.nan if form.nan == _NEGATIVE_ZERO else unsigned > form.largest
        size = call("where", is_nan, np.nan, size)
    if form.infinity is not None:
        size = call("where", unsigned == form.infinity, np.inf, size)
    return call("where", (bits & sign) != 0, -size, size)


def to_storage(
    x: Symbol,
    source: DataType,
    dtype: DataType,
    saturate: bool = True,
    round_mode: RoundMode = "up",
) -> Symbol:
    """Convert a value of any type to a storage-only one.

    Args:
        x: The value.
        source: Its type.
        dtype: The new type. Ties round to even, and an integer type keeps the lowest bits.
        saturate: Whether a float out of range becomes the nearest finite one. Otherwise it becomes
            an infinity or NaN, where the type has one.
        round_mode: The rounding to float8_e8m0fnu.
    """
    if source.is_storage_only:
        x = from_storage(x, source)
        source = DataType.FLOAT32 if source is DataType.COMPLEX64 else working_type(source)
    if dtype is DataType.COMPLEX64:
        return complex_from(x.cast("float32"), as_symbol(np.float32(0)))
    if working_type(dtype).is_integer:
        whole = call("round", x).cast("int32") if source.is_float else x
        return (whole.cast("uint8") & ((1 << dtype.bits) - 1)).bitcast(dtype)
    real = DataType.FLOAT64 if source is DataType.FLOAT64 else DataType.FLOAT32
    if dtype is DataType.FLOAT8_E8M0FNU:
        pattern = _exponent_pattern(x.cast(real), real, saturate, round_mode)
    else:
        pattern = _float_pattern(x.cast(real), real, dtype, saturate)
    return pattern.cast("uint8").bitcast(dtype)


def _layout(real: DataType) -> tuple[str, int, int]:
    """For float32 or float64: the integer type of its width, its fraction bits and its bias."""
    return ("int32", 23, 127) if real is DataType.FLOAT32 else ("int64", 52, 1023)


def _float_pattern(x: Symbol, real: DataType, dtype: DataType, saturate: bool) -> Symbol:
    form, (whole, fraction_bits, bias) = _FORMATS[dtype], _layout(real)
    size, dropped = abs(x), fraction_bits - form.fraction_bits
    bits = size.bitcast(whole)
    # Adding just under half a step, and the last bit that is kept, rounds ties to even.
    rounded = (bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped
    normal = rounded - ((bias - form.bias) << form.fraction_bits)
    subnormal = call("round", size * 2.0 ** (form.bias - 1 + form.fraction_bits)).cast(whole)
    pattern = call("where", size < 2.0 ** (1 - form.bias), subnormal, normal)

    too_large = form.largest if saturate else form.infinity or form.nan or form.largest
    pattern = call("where", pattern > form.largest, too_large, pattern)
    pattern = call("where", call("is_nan", x), form.nan or 0, pattern)
    is_negative = x.bitcast(whole) < 0
    if form.nan == _NEGATIVE_ZERO:
        is_negative &= pattern != 0
    return call("where", is_negative, pattern | (1 << (dtype.bits - 1)), pattern)


def _exponent_pattern(x: Symbol, real: DataType, saturate: bool, round_mode: RoundMode) -> Symbol:
    whole, fraction_bits, bias = _layout(real)
    bits, one = abs(x).bitcast(whole), 1 << fraction_bits
    # float32's upper subnormals are spread out, as if their exponent were one lower.
    bits = call("where", bits < one, bits * 2 - one, bits) - (bias - _E8M0_BIAS) * one
    carry = {"up": one - 1, "nearest": one // 2, "down": 0}[round_mode]
    pattern = call("clip", (bits + carry) >> fraction_bits, 0, _E8M0_NAN - saturate)
    is_invalid = call("is_nan", x) if saturate else call("is_nan", x) | (bits < 0)
    return call("where", is_invalid, _E8M0_NAN, pattern)
