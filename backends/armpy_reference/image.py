"""Pooling and resampling."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.tensor import Array
from armpy_reference.reductions import fold
from armpy_reference.sliding_window import sliding_windows


def pooling(layer: layers.Pooling2dDescriptor, output: TensorInfo, image: Array) -> Array:
    neutral = output.dtype.limits[0] if layer.algorithm == "max" else 0
    windows = sliding_windows(layer, image, layer.window, neutral)
    return fold(layer.algorithm, windows, (3, 4), output)


def resample(
    layer: layers.ResampleDescriptor, output: TensorInfo, x: Array, sources: Array, weights: Array
) -> Array:
    axis, total = layer.axis % x.ndim, np.zeros(output.shape, x.dtype)
    for picks, factors in zip(sources.T, weights.T, strict=True):
        factors = factors.reshape(-1, *[1] * (x.ndim - axis - 1))
        total += np.where(factors == 0, 0, np.take(x, picks, axis, mode="clip") * factors)
    return total
