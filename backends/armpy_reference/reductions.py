"""Layers that combine many elements into one."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.tensor import Array
from armpy_reference.windows import windows

_FOLDS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def _fold(operation: str, x: Array, axes: tuple[int, ...] | None, output: TensorInfo) -> Array:
    # NumPy adds along a strided axis one by one, which loses digits in float32.
    working = np.float64 if operation == "sum" and output.dtype.is_float else output.dtype.numpy
    return np.asarray(_FOLDS[operation].reduce(x, axes, working), output.dtype.numpy)


def reduce(layer: layers.ReduceDescriptor, output: TensorInfo, x: Array) -> Array:
    return _fold(layer.operation, x, layer.axes, output)


def pooling(layer: layers.Pooling2dDescriptor, output: TensorInfo, image: Array) -> Array:
    neutral = output.dtype.limits[0] if layer.algorithm == "max" else 0
    return _fold(layer.algorithm, windows(layer, image, layer.window, neutral), (3, 4), output)


def resample(
    layer: layers.ResampleDescriptor, output: TensorInfo, x: Array, sources: Array, weights: Array
) -> Array:
    axis, total = layer.axis % x.ndim, np.zeros(output.shape, x.dtype)
    for picks, factors in zip(sources.T, weights.T, strict=True):
        factors = factors.reshape(-1, *[1] * (x.ndim - axis - 1))
        total += np.where(factors == 0, 0, np.take(x, picks, axis, mode="clip") * factors)
    return total
