"""Layer and L2 normalisation of quantised values.

Like the reductions that they are built on, they take exact int64 sums and finish in float32, in a
way that every device rounds alike.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.expressions import Symbol
from armpy.layers.quantized.fixed_point import multiplied_by_operand, within_int32
from armpy.layers.quantized.fixed_point_functions import inverse_root, inverse_root_exponent
from armpy.layers.quantized.reductions import deviations, element_count, sum_of_squares
from armpy.layers.quantized.scales import (
    centred,
    covers_range,
    has_8_bits,
    saturated,
    scale_of,
    steps_of,
)
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo


def l2_normalized(x: Tensor, axis: int, eps: float) -> Tensor:
    """L2 normalisation's float32 result."""
    steps, least = steps_of(x), _in_squared_steps(eps, x)
    norm = sum_of_squares(steps, [axis]).map(lambda total: np.sqrt(np.maximum(total, least)))
    return steps.map(lambda each, size: np.where(size == 0, 0, each.cast("float32") / size), norm)


def layer_normalized(
    x: Tensor, factors: Sequence[Tensor], axes: Sequence[int], eps: float, rms: bool
) -> Tensor:
    """Layer normalisation's real result. `factors` are its gamma and beta, if it has them."""
    steps, least, count = steps_of(x), _in_squared_steps(eps, x), element_count(x, axes)
    y, squares = (
        (steps.cast("float32"), sum_of_squares(steps, axes)) if rms else deviations(steps, axes)
    )
    reals = [each.decoded().cast("float32") for each in factors]
    y = y * reals[0] if reals else y
    y = y / squares.map(lambda total: np.sqrt(total / count + least))
    return y + reals[1] if reals[1:] else y


def _in_squared_steps(eps: float, x: Tensor) -> float:
    """`eps` in the unit of a sum of squared steps, kept finite in float32."""
    return min(eps / float(scale_of(x.info)) ** 2, float(np.finfo(np.float32).max))


def coarse_l2_normalized(x: Tensor, axis: int, output: TensorInfo) -> Tensor | None:
    """LiteRT's 8-bit L2 normalisation, or None unless the output covers -1 to 1 as it requires."""
    if not (has_8_bits(x.info, output) and covers_range(output, span=2, zero_at=0.5)):
        return None
    squares = x.map(lambda each: centred(each, x.info).cast("int64") ** 2).sum([axis], True)
    total = squares.map(within_int32)
    # The output has 128 steps to the unit. LiteRT's uint8 kernel multiplies by that first, and its
    # int8 kernel adds it to the exponent, so the two round differently.
    early = 7 if x.dtype is DataType.UINT8 else 0

    def quotient(each: Symbol, multiplier: Symbol, exponent: Symbol) -> Symbol:
        steps = centred(each, x.info) << early
        return saturated(multiplied_by_operand(steps, multiplier, exponent + 7 - early), output)

    return x.map(quotient, total.map(inverse_root), total.map(inverse_root_exponent))
