"""Reductions over axes, running sums, and searches for the largest values."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from armpy import layers
from armpy.expressions import call
from armpy.formats.common.arguments import axis_of, axis_set, fixed_integers, scalar
from armpy.formats.common.shapes import without_axes
from armpy.formats.onnx.registration import Ints, operator, operator_family
from armpy.network import Tensor

#: Reduces the given axes to size 1.
_Reduction = Callable[[Tensor, list[int]], Tensor]


def reduce(
    reduction: _Reduction,
    x: Tensor,
    axes_input: Tensor | None = None,
    *,
    axes: Ints | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    chosen = axis_set(fixed_integers(axes if axes_input is None else axes_input), x.rank)
    if not chosen and not noop_with_empty_axes:
        chosen = list(range(x.rank))
    result = reduction(x if reduction in (_sum, _max) else x.decoded(), chosen).cast(x.dtype)
    return result if keepdims else without_axes(result, chosen)


def _plain(operation: str) -> _Reduction:
    return lambda x, axes: x.reduce(operation, axes, keep_dims=True) if axes else x


_sum, _max = _plain("sum"), _plain("max")


def _wide(x: Tensor) -> Tensor:
    """Widen integers to int64, for a sum that may overflow although the final result fits."""
    return x.cast("int64") if x.dtype.is_integer and x.dtype.itemsize < 8 else x


def _mean(x: Tensor, axes: list[int]) -> Tensor:
    if x.dtype.is_float:
        return _plain("mean")(x, axes)
    return _sum(_wide(x), axes) / math.prod(x.shape[axis] for axis in axes)


def _log_sum_exp(x: Tensor, axes: list[int]) -> Tensor:
    x = x if x.dtype.is_float else x.cast("float32")
    top = _max(x, axes).map(lambda value: call("where", call("is_inf", value), 0, value))
    return _sum((x - top).map(np.exp), axes).map(np.log) + top


operator_family(
    reduce,
    ReduceSum=_sum,
    ReduceMax=_max,
    ReduceMin=_plain("min"),
    ReduceProd=_plain("prod"),
    ReduceMean=_mean,
    ReduceL1=lambda x, axes: _sum(abs(x), axes),
    ReduceL2=lambda x, axes: _sum(_wide(x) ** 2, axes).map(np.sqrt),
    ReduceSumSquare=lambda x, axes: _sum(x**2, axes),
    ReduceLogSum=lambda x, axes: _sum(_wide(x), axes).map(np.log),
    ReduceLogSumExp=_log_sum_exp,
)


def first_extreme(
    operation: str, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    """Where the largest or the smallest value lies. A NaN counts as both."""
    keep, last = bool(keepdims), bool(select_last_index)
    return x.apply(layers.ArgMinMaxDescriptor(operation, axis, keep, last, "int64"))


operator_family(first_extreme, ArgMax="max", ArgMin="min")


@operator("TopK")
def top_k_1(x: Tensor, *, k: int, axis: int = -1) -> list[Tensor]:
    return top_k(x, x.network.to_tensor(np.int64(k)), axis=axis)


@operator("TopK", since=10)
def top_k(
    x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    """The results are sorted even where any order would do."""
    return x.network.add_layer(layers.TopKDescriptor(scalar(k), axis, bool(largest), "int64"), x)


def cumulative(
    operation: str, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    along = axis_of(axis, x.rank)
    return x.apply(layers.CumSumDescriptor(along, bool(exclusive), bool(reverse), operation))


operator_family(cumulative, CumSum="sum", CumProd="prod")
