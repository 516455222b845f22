"""Sums, means and extremes of quantised values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from armpy.layers.fixed_point import multiplied, saturated, scale_of, split_scale, zero_of
from armpy.layers.integer_formulas import rescaled
from armpy.tensor import TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


def integer_reduction(
    operation: str, x: Tensor, axes: tuple[int, ...], output: TensorInfo
) -> Tensor | None:
    """None for another operation, or where a sum could leave int32."""
    count = math.prod(x.shape[axis] for axis in axes)
    if count and operation in ("max", "min"):
        extremes = x.stored().reduce(operation, axes).reshape(*output.shape)
        return rescaled(extremes.labelled(x.info.quantization), output)
    if operation not in ("sum", "mean") or not 0 < count * 256**x.dtype.itemsize <= 2**31:
        return None
    ratio = float(scale_of(x.info)) / float(scale_of(output))
    multiplier, exponent = (int(each) for each in split_scale(ratio))
    if operation == "mean":
        places = min(count.bit_length() - 1, 31 + exponent)
        multiplier, exponent = (multiplier << places) // count, exponent - places
    offset = zero_of(x.info) * count
    sums = x.cast("int32").sum(axes).reshape(*output.shape)
    result = sums.map(
        lambda each: saturated(multiplied(each - offset, multiplier, exponent), output)
    )
    return result.labelled(output.quantization)
