"""Layers that move elements: reshapes, strided copies, Concat, Gather and ScatterNd."""

from __future__ import annotations

import math

import numpy as np

from armpy import InputError, TensorInfo, layers
from armpy.tensor import Array


def reshape(layer: layers.ReshapeDescriptor, output: TensorInfo, x: Array) -> Array:
    return x


def strided_copy(layer: layers.StridedCopyDescriptor, output: TensorInfo, x: Array) -> Array:
    view = layer.view(x.shape)
    strides = [stride * x.itemsize for stride in view.strides]
    offset = view.offset * x.itemsize
    return np.ndarray(view.sizes, x.dtype, x.reshape(-1).view(np.uint8), offset, strides)


def concat(layer: layers.ConcatDescriptor, output: TensorInfo, *inputs: Array) -> Array:
    return np.concatenate(inputs, layer.axis)


def checked_indices(indices: Array, size: int, kind: str) -> Array:
    """The indices in NumPy's index type. One outside an axis of this size raises InputError."""
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise InputError(f"{kind}: an index is out of range for an axis of size {size}")
    return indices.astype(np.intp)


def gather(
    layer: layers.GatherDescriptor, output: TensorInfo, data: Array, indices: Array
) -> Array:
    axis = layer.axis % data.ndim
    batch, size = math.prod(data.shape[: layer.batch_dims]), data.shape[axis]
    indices = checked_indices(indices, size, layer.kind)
    if batch == 1:
        return np.take(data, indices.reshape(-1), axis)
    slices = data.reshape(batch, -1, size, math.prod(data.shape[axis + 1 :]))
    return np.take_along_axis(slices, indices.reshape(batch, 1, -1, 1), axis=2)


_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def scatter_rows(
    layer: layers.ScatterNdDescriptor,
    output: TensorInfo,
    data: Array,
    indices: Array,
    updates: Array,
) -> Array:
    rows = checked_indices(indices[:, 0], len(data), layer.kind) % len(data)
    result = data.copy()
    if layer.function == "update":
        # The last update of a row must win, and NumPy does not promise that. So only the last
        # update of each row is assigned.
        distinct, last = np.unique(rows[::-1], return_index=True)
        result[distinct] = updates[::-1][last]
    else:
        _COMBINE[layer.function].at(result, rows, updates)
    return result
