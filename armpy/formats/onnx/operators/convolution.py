"""Convolutions, which run channels-last between two transposes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from armpy.formats.onnx.operators.arguments import require
from armpy.formats.onnx.operators.windows import (
    AutoPad,
    WindowAxis,
    as_image,
    from_image,
    window_axes,
    window_fields,
)
from armpy.formats.onnx.table import Ints, operator
from armpy.layers import Convolution2dDescriptor, Descriptor, TransposeConvolution2dDescriptor
from armpy.layers.data_layout import channels_first, channels_last
from armpy.layers.products.convolution_nd import ConvolutionNdDescriptor
from armpy.layers.products.transposed_convolution import TransposeConvolutionNdDescriptor
from armpy.layers.sliding_window import window_span
from armpy.network import Tensor


@operator("Conv")
def conv(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
    zero_points: tuple[int, int] | None = None,  # for the integer operators; no attribute
) -> Tensor:
    axes = window_axes(x, _window(weights, kernel_shape), strides, pads, dilations, auto_pad)
    kind = Convolution2dDescriptor if len(axes) <= 2 else ConvolutionNdDescriptor
    return _convolve(kind, x, weights, bias, axes, groups=group, zero_points=zero_points)


def _window(weights: Tensor, kernel_shape: Ints) -> Ints:
    window = weights.shape[2:]
    require(
        kernel_shape in ((), window), f"kernel_shape {kernel_shape} does not fit {weights.info}"
    )
    return window


def _convolve(
    kind: Callable[..., Descriptor],
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    axes: list[WindowAxis],
    **fields: Any,
) -> Tensor:
    fields |= window_fields(axes)
    del fields["window"]
    image, filters = (as_image(channels_last(each)) for each in (x, weights))
    result = image.apply(kind(**fields), filters, *([] if bias is None else [bias]))
    return channels_first(from_image(result, x.rank))


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
    zero_points: tuple[int, int] | None = None,  # for the integer operators; no attribute
) -> Tensor:
    axes = window_axes(x, _window(weights, kernel_shape), strides, pads, dilations, "NOTSET")
    rank, channels = len(axes), x.shape[1]
    require(
        group > 0 and weights.shape[0] == channels and not channels % group,
        f"weights {weights.info} in {group} groups do not fit {x.info}",
    )
    extras, output_shape = output_padding or [0] * rank, output_shape[-rank:]
    require(
        len(extras) == rank and len(output_shape) in (0, rank),
        f"output_padding or output_shape does not fit {x.info}",
    )
    growth = [0] if rank == 1 else []
    for i, (axis, size) in enumerate(zip(axes, x.shape[2:], strict=True)):
        whole = axis.stride * (size - 1) + window_span(axis.window, axis.dilation) + extras[i]
        before, after = (0, 0) if auto_pad == "VALID" else axis.padding
        wanted = whole - before - after
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[i] if output_shape else size * axis.stride
            before = max(whole - wanted + (auto_pad != "SAME_UPPER"), 0) // 2
        spare = whole - extras[i] - before - wanted
        axes[i] = attrs.evolve(axis, padding=(before, max(spare, 0)))
        growth.append(max(-spare, 0))
    depth, filters, window = channels // group, weights.shape[1], weights.shape[2:]
    swapped = weights.reshape(group, depth, filters, *window).transpose(
        0, 2, 1, *range(3, rank + 3)
    )
    kind = TransposeConvolution2dDescriptor if rank <= 2 else TransposeConvolutionNdDescriptor
    weights = swapped.reshape(group * filters, depth, *window)
    return _convolve(
        kind, x, weights, bias, axes, groups=group, output_padding=growth, zero_points=zero_points
    )
