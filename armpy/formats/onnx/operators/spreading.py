"""Operators that spread values back over the image from which windows took them."""

from __future__ import annotations

import math

import numpy as np

from armpy import layers
from armpy.formats.onnx.operators.arguments import integers, require
from armpy.formats.onnx.operators.windows import window_axes, window_cells
from armpy.formats.onnx.table import Ints, operator
from armpy.network import Tensor
from armpy.tensor import TensorInfo


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    require(indices.shape == x.shape, f"{x.info} and {indices.info} differ in shape")
    axes = window_axes(x, kernel_shape, strides, pads, (), "NOTSET")
    image = (
        (size - 1) * axis.stride + axis.window - sum(axis.padding)
        for axis, size in zip(axes, x.shape[2:], strict=True)
    )
    output = TensorInfo(integers(output_shape, (*x.shape[:2], *image)), x.dtype)
    zeros = x.network.fill(TensorInfo((output.size,), x.dtype), 0)
    spread = zeros.apply(
        layers.ScatterNdDescriptor(), indices.reshape(x.size, 1), x.reshape(x.size)
    )
    return spread.reshape(*output.shape)


@operator("Col2Im")
def col2im(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    image, block = integers(image_shape), integers(block_shape)
    one_plane = x.network.fill(TensorInfo((1, 1, *image), x.dtype), 0)
    axes = window_axes(one_plane, block, strides, pads, dilations, "NOTSET")
    counts = [max(axis.count(size), 0) for axis, size in zip(axes, image, strict=True)]
    area, cells = math.prod(image), math.prod(block)
    require(
        x.rank == 3 and x.shape[1] % cells == 0 and x.shape[2] == math.prod(counts),
        f"{x.info} is not the blocks {block} of images {image}",
    )
    planes = x.shape[0] * x.shape[1] // cells
    # A border of one pixel takes whatever falls in the padding.
    bordered = [size + 2 for size in image]
    coordinates = [each + 1 for each in window_cells(axes, counts)]
    targets = np.ravel_multi_index(coordinates, bordered, mode="clip").reshape(-1, 1)
    sums = x.network.fill(TensorInfo((math.prod(bordered), planes), x.dtype), 0).apply(
        layers.ScatterNdDescriptor("add"), targets, x.reshape(planes, targets.size).transpose(1, 0)
    )
    inner = sums.reshape(*bordered, planes)[(slice(1, -1),) * len(image)].reshape(area, planes)
    return inner.transpose(1, 0).reshape(x.shape[0], x.shape[1] // cells, *image)
