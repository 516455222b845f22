"""Reductions of quantised values.

Sums, means and extremes are computed in integers. The others take exact int64 sums and finish in
float32, with only the operations that IEEE 754 rounds exactly. They never add to a product, because
a device may fuse the two into one operation that rounds differently.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armpy.expressions import Symbol
from armpy.layers.positions import quotient
from armpy.layers.quantized.arithmetic import rescaled
from armpy.layers.quantized.fixed_point import (
    multiplied,
    rounding_divide,
    short_multiplier,
    split_scale,
)
from armpy.layers.quantized.scales import (
    centred,
    saturated,
    scale_of,
    scale_ratio,
    steps_of,
    zero_of,
)
from armpy.layers.quantized.softmax import integer_log_sum_exp
from armpy.network import Tensor
from armpy.sizes import at_least, largest
from armpy.tensor import TensorInfo

#: A coarse product takes a layer for each factor, so a longer one is computed in float32.
_MAX_FACTORS = 10_000


def integer_reduction(
    operation: str, x: Tensor, axes: tuple[int, ...], output: TensorInfo
) -> Tensor | None:
    """The stored sum, mean, maximum or minimum, with TFLite's roundings.

    Returns None for another operation, for empty axes, or if a sum could overflow an int32.
    """
    count = math.prod(x.shape[axis] for axis in axes)
    if count and operation in ("max", "min"):
        extremes = x.stored().reduce(operation, axes).reshape(*output.shape)
        return rescaled(extremes.labelled(x.info.quantization), output)
    if operation not in ("sum", "mean") or not 0 < count * 256**x.dtype.itemsize <= 2**31:
        return None
    multiplier, exponent = (int(each) for each in split_scale(scale_ratio(x.info, output)))
    if operation == "mean":
        # The multiplier is first doubled as often as the count can be halved, to keep its bits.
        halvings = [at_least(count, 2 << place) for place in range(min(23, 31 + exponent))]
        power = 1 + sum(halved << place for place, halved in enumerate(halvings))
        multiplier, exponent = multiplier * power // count, exponent - sum(halvings)
    offset = zero_of(x.info) * count
    sums = x.cast("int32").sum(axes).reshape(*output.shape)
    result = sums.map(
        lambda each: saturated(multiplied(each - offset, multiplier, exponent), output)
    )
    return result.labelled(output.quantization)


def coarse_product(x: Tensor, axes: tuple[int, ...], output: TensorInfo) -> Tensor | None:
    """LiteRT's product, which rescales and rounds after each factor so as to stay within int32.

    The whole change of scale is spread evenly over the factors. Their order matters, and the last
    of `axes` varies fastest. Returns None if there are no factors or too many, or if LiteRT's shift
    is undefined for these scales.
    """
    count = element_count(x, axes)
    if not x.size or count > _MAX_FACTORS:
        return None
    share = float(scale_of(x.info)) / float(scale_of(output)) ** (1 / count)
    multiplier, exponent = (int(each) for each in short_multiplier(share))
    if exponent > 14:
        return None

    def rescale(product: Symbol) -> Symbol:
        return ((((product.cast("int64") * multiplier) >> (14 - exponent)) + 1) >> 1).cast("int32")

    def times(product: Symbol, factor: Symbol) -> Symbol:
        return rescale(product.cast("int64") * centred(factor, x.info))

    kept = (axis for axis in range(x.rank) if axis not in axes)
    factors = x.stored().transpose(*axes, *kept).reshape(count, -1)
    product = factors[0].map(lambda first: centred(first, x.info))
    for position in range(1, count):
        product = product.map(times, factors[position])
    result = product.map(lambda each: saturated(rescale(each), output))
    return result.reshape(*output.shape).labelled(output.quantization)


def real_reduction(operation: str, x: Tensor, axes: tuple[int, ...], ddof: int) -> Tensor | None:
    """The reduction's float32 result, with its axes kept. None if no exact sum leads to it."""
    if operation == "log_sum_exp":
        return integer_log_sum_exp(x, axes)
    steps, scale, count = steps_of(x), scale_of(x.info), element_count(x, axes)
    if operation in ("sum", "mean", "l1"):
        total = (abs(steps) if operation == "l1" else steps).sum(axes, True).cast("float32")
        divisor = count if operation == "mean" else 1
        return total.map(lambda each: each * quotient(scale, divisor))
    if operation in ("sum_square", "l2"):
        squares = sum_of_squares(steps, axes)
    elif operation in ("variance", "std"):
        squares = deviations(steps, axes)[1] / largest(count - ddof, 0)
    else:
        return None
    return squares.map(np.sqrt) * scale if operation in ("l2", "std") else squares * scale * scale


def element_count(x: Tensor, axes: Sequence[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def sum_of_squares(steps: Tensor, axes: Sequence[int]) -> Tensor:
    return (steps * steps).sum(axes, True).cast("float32")


def deviations(steps: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Each value's deviation from the mean, and the sum of their squares, both in float32."""
    count, total = element_count(steps, axes), steps.sum(axes, True)
    # The squares are summed exactly around the whole number nearest the mean, and then corrected
    # for the difference. That is at most half of the sum, so the subtraction loses little.
    middle = total.map(lambda each: rounding_divide(each, count))
    near, rest = steps - middle, total - middle * count
    squares = sum_of_squares(near, axes) - (rest * rest).cast("float32") / count
    return (near * count - rest).cast("float32") / count, squares
