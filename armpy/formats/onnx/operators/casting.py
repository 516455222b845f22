"""Operators that change a tensor's type."""

from __future__ import annotations

from armpy import layers
from armpy.expressions.storage_types import RoundMode, to_storage
from armpy.formats.common.arguments import require
from armpy.formats.onnx.registration import operator
from armpy.network import Tensor
from armpy.tensor import DataType


@operator("Cast", since=6)
def cast(x: Tensor, *, to: DataType, saturate: int = 1, round_mode: RoundMode = "up") -> Tensor:
    """`saturate` and `round_mode` concern only the 8-bit floats."""
    if x.dtype is to:
        return x
    if to.is_storage_only:
        return x.map(lambda value: to_storage(value, x.dtype, to, bool(saturate), round_mode))
    return x.apply(layers.CastDescriptor(to))


@operator("CastLike")
def cast_like(
    x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: RoundMode = "up"
) -> Tensor:
    return cast(x, to=like.dtype, saturate=saturate, round_mode=round_mode)


@operator("BitCast")
def bit_cast(x: Tensor, *, to: DataType) -> Tensor:
    require(x.dtype.bits == to.bits, f"{x.dtype} and {to} differ in width")
    x = x.cast("uint8") if x.dtype is DataType.BOOLEAN else x
    return x != 0 if to is DataType.BOOLEAN else x.bitcast(to)
