"""Norms and variances of quantised values: exact int64 sums, then a finish in float32.

The finish uses only operations that IEEE 754 rounds exactly. It never adds to a product, because
a device may fuse the two and round once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armpy.layers.quantized.fixed_point import centred, divided_away, scale_of
from armpy.layers.quantized.lookup_tables import integer_log_sum_exp
from armpy.network import Tensor


def steps_of(x: Tensor) -> Tensor:
    """The stored values less their zero point, as int64."""
    return x.map(lambda each: centred(each, x.info).cast("int64"))


def moment(operation: str, x: Tensor, axes: tuple[int, ...], ddof: int) -> Tensor | None:
    """A reduction's real result, with its axes kept. None if it has no exact sum."""
    if operation == "log_sum_exp":
        return integer_log_sum_exp(x, axes)
    steps, scale, count = steps_of(x), scale_of(x.info), _count(x, axes)
    if operation in ("sum", "mean", "l1"):
        total = (abs(steps) if operation == "l1" else steps).sum(axes, True).cast("float32")
        return total * (scale / count if operation == "mean" else scale)
    if operation in ("sum_square", "l2"):
        squares = _squares(steps, axes)
    elif operation in ("variance", "std"):
        squares = _spread(steps, axes)[1] / max(count - ddof, 0)
    else:
        return None
    return squares.map(np.sqrt) * scale if operation in ("l2", "std") else squares * scale * scale


def l2_normalized(x: Tensor, axis: int, eps: float) -> Tensor:
    steps, least = steps_of(x), _in_squared_steps(eps, x)
    norm = _squares(steps, [axis]).map(lambda total: np.sqrt(np.maximum(total, least)))
    return steps.map(lambda each, size: np.where(size == 0, 0, each.cast("float32") / size), norm)


def standardized(
    x: Tensor, factors: Sequence[Tensor], axes: Sequence[int], eps: float, rms: bool
) -> Tensor:
    """Layer normalisation's real result. `factors` are its gamma and beta, if it has them."""
    steps, least, count = steps_of(x), _in_squared_steps(eps, x), _count(x, axes)
    y, squares = (steps.cast("float32"), _squares(steps, axes)) if rms else _spread(steps, axes)
    reals = [each.decoded().cast("float32") for each in factors]
    y = y * reals[0] if reals else y
    y = y / squares.map(lambda total: np.sqrt(total / count + least))
    return y + reals[1] if reals[1:] else y


def _count(x: Tensor, axes: Sequence[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _in_squared_steps(eps: float, x: Tensor) -> float:
    return min(eps / float(scale_of(x.info)) ** 2, float(np.finfo(np.float32).max))


def _squares(steps: Tensor, axes: Sequence[int]) -> Tensor:
    return (steps * steps).sum(axes, True).cast("float32")


def _spread(steps: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Deviations from the mean, and the sum of their squares."""
    count, total = _count(steps, axes), steps.sum(axes, True)
    # From the whole number nearest the mean, the correction cancels half the sum at most.
    middle = total.map(lambda each: divided_away(each, count))
    near, rest = steps - middle, total - middle * count
    squares = _squares(near, axes) - (rest * rest).cast("float32") / count
    return (near * count - rest).cast("float32") / count, squares
