"""Pooling and unpooling. A pooling's layer is channels-last, between two transposes."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal

import attrs

from armpy import layers
from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import require
from armpy.formats.common.shapes import shape_argument
from armpy.formats.onnx.registration import Ints, NodeContext, operator, operator_family
from armpy.formats.onnx.window_geometry import (
    AutoPad,
    WindowAxis,
    as_image,
    flat_cells,
    from_image,
    window_axes,
    window_cells,
    window_fields,
)
from armpy.layers import GatherDescriptor, Pooling2dDescriptor
from armpy.layers.data_layout import channels_first, channels_last
from armpy.layers.image.pooling_nd import PoolingNdDescriptor
from armpy.network import Tensor
from armpy.network.primitives.strided_copy import contiguous_strides
from armpy.tensor import TensorInfo


def _with_one_window(axis: WindowAxis, size: int) -> WindowAxis:
    """Add padding where a window is a little larger than the image, so that it fits once.

    ONNX gives one output in this case, because its shape inference rounds towards zero.
    """
    (before, after), overhang = axis.padding, -axis.spare(size)
    fits_in_part = size and 0 < overhang < axis.stride
    return attrs.evolve(axis, padding=(before, after + overhang)) if fits_in_part else axis


def _pool(
    x: Tensor, algorithm: str, axes: list[WindowAxis], ceil_mode: int, **fields: Any
) -> Tensor:
    if not ceil_mode:
        axes = list(map(_with_one_window, axes, x.shape[2:]))
    fields["output_shape_rounding"] = "ceiling" if ceil_mode else "floor"
    kind = Pooling2dDescriptor if len(axes) <= 2 else PoolingNdDescriptor
    layer = kind(algorithm, **window_fields(axes), **fields)
    return channels_first(from_image(as_image(channels_last(x)).apply(layer), x.rank))


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    axes = window_axes(x, kernel_shape, strides, pads, dilations, auto_pad)
    method = "ignore_value" if count_include_pad else "exclude"
    return _pool(x, "average", axes, ceil_mode, padding_method=method)


@operator("LpPool", since=2)
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    require(p > 0, f"p must be above 0, not {p}")
    axes = window_axes(x, kernel_shape, strides, pads, dilations, auto_pad)
    return (_pool(abs(x.decoded()) ** p, "sum", axes, ceil_mode) ** (1 / p)).cast(x.dtype)


@operator("MaxPool")
def max_pool(
    node: NodeContext,
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: Literal[0, 1] = 0,
    strides: Ints = (),
) -> list[Tensor]:
    axes = window_axes(x, kernel_shape, strides, pads, dilations, auto_pad)
    maxima = _pool(x, "max", axes, ceil_mode)
    if node.wants_only_first:
        return [maxima]
    return [maxima, _maximum_positions(x, maxima, axes, "F" if storage_order else "C")]


def _maximum_positions(
    x: Tensor, maxima: Tensor, axes: list[WindowAxis], order: Literal["C", "F"]
) -> Tensor:
    """The flat position in `x` of each window's first maximum, or its first NaN."""
    image, area = x.shape[2:], math.prod(x.shape[2:])
    cells = window_cells(x.network, axes, maxima.shape[2:])
    within = ((at >= 0) & (at < size) for at, size in zip(cells, image, strict=True))
    inside = functools.reduce(lambda a, b: a & b, within)
    taps = (math.prod(axis.window for axis in axes), *maxima.shape[2:])
    sources = flat_cells(cells, image).reshape(*taps)
    windows = x.reshape(*x.shape[:2], area).apply(GatherDescriptor(2), sources)
    first = windows.map(
        lambda v, top, at, valid: call("where", valid & ((v == top) | (v != v)), at, area - 1),
        maxima[:, :, None],
        sources,
        inside.reshape(*taps),
    ).min([2])
    places = contiguous_strides(image)
    steps = places if order == "C" else contiguous_strides(image[::-1])[::-1]

    def numbered(at: Symbol, index: Symbol) -> Symbol:
        plane = index // math.prod(maxima.shape[2:]) * area
        axes = zip(places, image, steps, strict=True)
        return sum((at // place % size * step for place, size, step in axes), plane)

    return first.map(numbered)


def global_pool(operation: str, x: Tensor) -> Tensor:
    require(x.rank > 1, f"the input has a batch and channels, unlike {x.info}")
    return x.reduce(operation, list(range(2, x.rank)), keep_dims=True) if x.rank > 2 else x


operator_family(global_pool, GlobalAveragePool="mean", GlobalMaxPool="max")


@operator("GlobalLpPool", since=2)
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    require(p > 0, f"p must be above 0, not {p}")
    return (global_pool("sum", abs(x.decoded()) ** p) ** (1 / p)).cast(x.dtype)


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
    shape = (*x.shape[:2], *image)
    if output_shape is not None:
        shape = shape_argument(output_shape, shape)
    output = TensorInfo(shape, x.dtype)
    zeros = x.network.fill(TensorInfo((output.size,), x.dtype), 0)
    spread = zeros.apply(
        layers.ScatterNdDescriptor(), indices.reshape(x.size, 1), x.reshape(x.size)
    )
    return spread.reshape(*output.shape)
