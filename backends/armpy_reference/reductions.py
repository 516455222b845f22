"""Layers that work along axes: Reduce, TopK and CumSum."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.tensor import Array

_FOLDS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def fold(operation: str, x: Array, axes: tuple[int, ...] | None, output: TensorInfo) -> Array:
    """The sum, product, maximum or minimum over `axes`, in the output's type."""
    # Floats are summed in float64. Along a strided axis NumPy adds the terms one by one, and in
    # float32 that would lose digits.
    working = np.float64 if operation == "sum" and output.dtype.is_float else output.dtype.numpy
    return np.asarray(_FOLDS[operation].reduce(x, axes, working), output.dtype.numpy)


def reduce(layer: layers.ReduceDescriptor, output: TensorInfo, x: Array) -> Array:
    return fold(layer.operation, x, layer.axes, output)


def top_k(layer: layers.TopKDescriptor, output: TensorInfo, x: Array) -> tuple[Array, Array]:
    axis = layer.axis
    if layer.largest:
        # Flipping before and after an ascending sort keeps equal values in their order.
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, "stable"), axis)
    else:
        order = np.argsort(x, axis, "stable")
    indices = np.take(order, np.arange(layer.k), axis)
    return np.take_along_axis(x, indices, axis), indices.astype(np.int32)


def cumsum(layer: layers.CumSumDescriptor, output: TensorInfo, x: Array) -> Array:
    combine = np.add if layer.operation == "sum" else np.multiply
    step = -1 if layer.reverse else 1
    totals = combine.accumulate(np.moveaxis(x, layer.axis, 0)[::step], 0, x.dtype)
    if layer.exclusive:
        totals = np.roll(totals, 1, 0)
        totals[:1] = combine.identity
    return np.moveaxis(totals[::step], 0, layer.axis)
