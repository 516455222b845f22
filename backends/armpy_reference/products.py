"""Convolution and matrix product, through BLAS."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.tensor import Array
from armpy_reference.sliding_window import sliding_windows


def _operands(zero_points: tuple[int, int] | None, x: Array, y: Array) -> tuple[Array, Array]:
    """Subtract any zero points, in float64: BLAS then sums the integers exactly, up to 2**53."""
    if zero_points is None:
        return x, y
    return x - np.float64(zero_points[0]), y - np.float64(zero_points[1])


def _result(sums: Array, output: TensorInfo) -> Array:
    """Convert float64 sums to an integer output. Going through int64 makes an overflow wrap."""
    if sums.dtype == output.dtype.numpy:
        return sums
    return sums.astype(np.int64).astype(output.dtype.numpy)


def matrix_product(
    layer: layers.BatchMatMulDescriptor, output: TensorInfo, x: Array, y: Array
) -> Array:
    return _result(np.matmul(*_operands(layer.zero_points, x, y)), output)


def convolution(
    layer: layers.Convolution2dDescriptor, output: TensorInfo, image: Array, weights: Array
) -> Array:
    """Multiply each window of the image by the filters, as one matrix product for each group."""
    image, weights = _operands(layer.zero_points, image, weights)
    filters, *window, depth = weights.shape
    patches = sliding_windows(layer, image, window)
    # In a depthwise convolution each matrix would be a single column, which BLAS is slow at.
    if depth == 1 and filters == layer.groups:
        return _result(
            np.einsum("nhwijc,ijc->nhwc", patches, weights[..., 0].transpose(1, 2, 0).copy()),
            output,
        )
    by_group = np.moveaxis(patches.reshape(*patches.shape[:-1], layer.groups, depth), -2, 0)
    rows = by_group.reshape(layer.groups, -1, weights[0].size)
    columns = weights.reshape(layer.groups, -1, weights[0].size).transpose(0, 2, 1)
    return _result((rows @ columns).transpose(1, 0, 2).reshape(output.shape), output)
