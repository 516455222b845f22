"""Sums, means and extremes of quantised values."""

from __future__ import annotations

import math

import numpy as np

from armpy.layers.quantized.fixed_point import (
    centred,
    multiplied,
    saturated,
    scale_of,
    scale_ratio,
    split_scale,
    zero_of,
)
from armpy.layers.quantized.integer_formulas import rescaled
from armpy.network import Tensor
from armpy.tensor import Array, Quantization, TensorInfo

_EXTRA_PLACES, _WEIGHT_PLACES = 12, 24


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
    multiplier, exponent = (int(each) for each in split_scale(scale_ratio(x.info, output)))
    if operation == "mean":
        places = min(count.bit_length() - 1, 31 + exponent)
        multiplier, exponent = (multiplier << places) // count, exponent - places
    offset = zero_of(x.info) * count
    sums = x.cast("int32").sum(axes).reshape(*output.shape)
    result = sums.map(
        lambda each: saturated(multiplied(each - offset, multiplier, exponent), output)
    )
    return result.labelled(output.quantization)


def refined(x: Tensor) -> Tensor:
    """The same real values as int32, in steps small enough to interpolate in."""
    fine = x.map(lambda each: centred(each, x.info) << _EXTRA_PLACES)
    return fine.labelled(Quantization(scale_of(x.info) / 2**_EXTRA_PLACES))


def weighted_sum(taps: Tensor, weights: Array, axis: int) -> Tensor:
    """Sum int32 values over `axis`, times real weights whose last axis that is."""
    fixed = np.rint(weights * 2**_WEIGHT_PLACES).astype(np.int64)
    terms = taps.cast("int64") * fixed.reshape(*fixed.shape, *[1] * (taps.rank - axis - 1))
    half = 2 ** (_WEIGHT_PLACES - 1)
    return terms.sum([axis]).map(lambda total: ((total + half) >> _WEIGHT_PLACES).cast("int32"))
