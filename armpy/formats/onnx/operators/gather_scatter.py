"""Operators that read or write at positions that another tensor gives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal

from armpy import layers
from armpy.formats.common.arguments import axis_of, require, scalar, valid_shape
from armpy.formats.common.dequantized_weights import block_weights_of
from armpy.formats.common.shape_arithmetic import known_sizes
from armpy.formats.common.slice_assignment import assigned_to_slice
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.network import Tensor
from armpy.sizes import example, same
from armpy.tensor import TensorInfo

_Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_of(axis, x.rank)
    size, problem = x.shape[axis], f"an index is outside axis {axis} of {x.info}"
    if same(indices.size, 1) and (known := known_sizes(indices)):
        require(-size <= known[0] < size, problem)
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return x[(*[slice(None)] * axis, *known, None)].reshape(*shape)
    if indices.constant and indices.size:
        require(-size <= int(indices.value.min()) and int(indices.value.max()) < size, problem)
    if axis == 0 and (weights := block_weights_of(x)):
        return weights.rows(indices, x.dtype)
    return x.apply(layers.GatherDescriptor(axis), indices)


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
    scattered = _scatter(layers.ScatterNdDescriptor, x, indices, updates, reduction)
    assigned = assigned_to_slice(x, indices, updates) if reduction == "none" else None
    return scattered if assigned is None else assigned


@operator("OneHot")
def one_hot(
    node: NodeContext, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1
) -> Tensor:
    if depth.constant:
        require(math.isfinite(scalar(depth)), f"the depth is {scalar(depth)}")
    count = scalar(depth.cast("int64"))
    require(count >= 0, f"the depth is negative: {example(count)}")
    valid_shape((*indices.shape, count))
    require(values.shape == (2,), f"values are off and on, not {values.info}")
    layer = layers.OneHotDescriptor(count, axis, wrap_negative=node.opset >= 11)
    return indices.cast("int64").apply(layer, values[1], values[0])
