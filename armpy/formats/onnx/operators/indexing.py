"""Operators that read or write at computed positions, or that count along an axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from armpy import layers
from armpy.formats.onnx.operators.arguments import axis_of, require, scalar, single
from armpy.formats.onnx.table import NodeContext, operator, operator_family
from armpy.network import Tensor
from armpy.tensor import TensorInfo

_Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


def _places(shape: tuple[int, ...], axis: int) -> np.ndarray:
    """Each element's coordinate on one axis, in a shape that broadcasts."""
    return np.indices(shape, np.int32, sparse=True)[axis]


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.apply(layers.GatherElementsDescriptor(axis), indices)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return x.apply(layers.GatherNdDescriptor(batch_dims), indices)


def _scatter(
    layer: Callable[[str], layers.Descriptor], x: Tensor, indices: Tensor, updates: Tensor, how: str
) -> Tensor:
    if how != "mean":
        return x.apply(layer("update" if how == "none" else how), indices, updates)
    require(x.dtype.is_float or x.dtype.is_integer, "Booleans have no mean")
    wide = x.decoded().dtype if x.dtype.is_float or x.dtype.itemsize == 8 else "int64"
    total = x.cast(wide).apply(layer("add"), indices, updates.cast(wide))
    own, added = (x.network.fill(TensorInfo(each.shape, "int32"), 1) for each in (x, updates))
    counts = own.apply(layer("add"), indices, added).cast(wide)
    return (total / counts if x.dtype.is_float else total // counts).cast(x.dtype)


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: _Reduction = "none"
) -> Tensor:
    return _scatter(
        functools.partial(layers.ScatterElementsDescriptor, axis), x, indices, updates, reduction
    )


@operator("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: _Reduction = "none"
) -> Tensor:
    return _scatter(layers.ScatterNdDescriptor, x, indices, updates, reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    axis = axis_of(axis, cache.rank)
    require(axis and update.rank == cache.rank, f"it cannot write {update.info} along axis {axis}")
    at = cache.network.to_tensor(_places(update.shape, axis))
    if starts is not None:
        at = at + starts.along(0, cache.rank)
    if mode == "circular":
        at = at % cache.shape[axis]
    return scatter_elements(
        cache, at.apply(layers.BroadcastDescriptor(update.shape)), update, axis=axis
    )


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Tensor:
    require(
        x.rank > 1 and batch_axis != time_axis and lengths.shape == (x.shape[batch_axis],),
        f"{lengths.info} is not a length for each sequence of {x.info}",
    )
    order = (batch_axis, time_axis, *range(2, x.rank))
    source = lengths[:, None].map(
        lambda length, step: np.where(step < length, length - 1 - step, step),
        np.arange(x.shape[time_axis]),
    )
    return x.transpose(*order).apply(layers.GatherDescriptor(1, 1), source).transpose(*order)


@operator("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    require(x.rank > 1, f"the input holds matrices, unlike {x.info}")
    rows, columns = (x.network.to_tensor(_places(x.shape[-2:], axis)) for axis in (0, 1))
    limit = sum(x.shape[-2:])  # a comparison in int32 must not wrap a huge k
    edge = 0 if k is None else single(k).map(lambda at: np.clip(at, -limit, limit))
    diagonal = columns - rows
    kept = diagonal >= edge if upper else diagonal <= edge
    return kept.apply(layers.WhereDescriptor(), x, np.zeros((), x.dtype.numpy))


@operator("OneHot")
def one_hot(
    node: NodeContext, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1
) -> Tensor:
    count = scalar(depth)
    require(math.isfinite(count), f"the depth is {count}")
    require(values.shape == (2,), f"values are off and on, not {values.info}")
    layer = layers.OneHotDescriptor(int(count), axis, wrap_negative=node.opset >= 11)
    return indices.cast("int64").apply(layer, values[1], values[0])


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
    return x.apply(layers.CumSumDescriptor(scalar(axis), bool(exclusive), bool(reverse), operation))


operator_family(cumulative, CumSum="sum", CumProd="prod")
