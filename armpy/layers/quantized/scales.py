"""Reads a quantised tensor's scale and zero point, and converts stored values to and from steps."""

from __future__ import annotations

import numpy as np

from armpy.expressions import Symbol, call
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo


def is_narrow(*infos: TensorInfo) -> bool:
    """Whether every tensor is quantised, has at most 16 bits, and has a single scale."""
    return all(x.quantization and not x.is_per_axis and x.dtype.itemsize <= 2 for x in infos)


def scale_of(info: TensorInfo) -> np.float32:
    """The scale of a tensor that has a single one."""
    assert info.quantization is not None
    return np.float32(info.quantization.scales(0).item())


def scale_ratio(x: TensorInfo, output: TensorInfo) -> float:
    """How many of the output's steps make one step of `x`."""
    return float(scale_of(x)) / float(scale_of(output))


def zero_of(info: TensorInfo) -> int:
    """The zero point of a tensor that has a single one."""
    assert info.quantization is not None
    return int(info.quantization.zero_points(0).item())


def centred(x: Symbol, info: TensorInfo) -> Symbol:
    """A stored value in steps: as int32, less its zero point."""
    return x.cast("int32") - zero_of(info) if zero_of(info) else x.cast("int32")


def saturated(steps: Symbol, output: TensorInfo) -> Symbol:
    """The stored value for a whole number of the output's steps, kept within its type's range."""
    (low, high), zero = output.dtype.limits, zero_of(output)
    kept = call("clip", steps, low - zero, high - zero)
    return (kept + zero if zero else kept).cast(output.dtype)


def rounded(real: Symbol) -> Symbol:
    """The nearest whole number, with ties away from zero."""
    return call("round_away", real)


def has_8_bits(*infos: TensorInfo) -> bool:
    return is_narrow(*infos) and all(x.dtype.itemsize == 1 for x in infos)


def is_symmetric_int16(*infos: TensorInfo) -> bool:
    """Whether every tensor is a narrow int16 with a zero point of 0."""
    return is_narrow(*infos) and all(x.dtype is DataType.INT16 and not zero_of(x) for x in infos)


def steps_of(x: Tensor) -> Tensor:
    """The stored values less their zero point, as int64."""
    return x.map(lambda each: centred(each, x.info).cast("int64"))


def covers_range(output: TensorInfo, span: float, zero_at: float) -> bool:
    """Whether the output's real values cover a range of length `span`.

    `zero_at` says where zero must lie in that range: 0 is its bottom, and 1 is its top.
    """
    (low, high), count = output.dtype.limits, 256**output.dtype.itemsize
    zero = min(low + zero_at * count, high)
    return zero_of(output) == zero and abs(scale_of(output) * count / span - 1) <= 1e-3
