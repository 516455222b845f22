"""Layers whose result depends on the order of their elements."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.tensor import Array
from armpy_reference.movement import checked_indices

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
        # NumPy does not promise which of two assignments to one place stays.
        distinct, last = np.unique(rows[::-1], return_index=True)
        result[distinct] = updates[::-1][last]
    else:
        _COMBINE[layer.function].at(result, rows, updates)
    return result


def top_k(layer: layers.TopKDescriptor, output: TensorInfo, x: Array) -> tuple[Array, Array]:
    axis = layer.axis
    if layer.largest:
        # Flipping before and after an ascending sort keeps equal values in their order.
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, "stable"), axis)
    else:
        order = np.argsort(x, axis, "stable")
    indices = np.take(order, np.arange(layer.k), axis)
    return np.take_along_axis(x, indices, axis), indices.astype(np.int32)


def cumulate(layer: layers.CumSumDescriptor, output: TensorInfo, x: Array) -> Array:
    combine = np.add if layer.operation == "sum" else np.multiply
    step = -1 if layer.reverse else 1
    totals = combine.accumulate(np.moveaxis(x, layer.axis, 0)[::step], 0, x.dtype)
    if layer.exclusive:
        totals = np.roll(totals, 1, 0)
        totals[:1] = combine.identity
    return np.moveaxis(totals[::step], 0, layer.axis)
