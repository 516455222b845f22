"""Convolutions, which run channels-last between two transposes."""

from __future__ import annotations

import math

from armpy.formats.onnx.operators.arguments import require
from armpy.formats.onnx.operators.movement import padded
from armpy.formats.onnx.operators.windows import (
    AutoPad,
    WindowAxis,
    as_image,
    from_image,
    plane_fields,
    window_axes,
)
from armpy.formats.onnx.table import Ints, operator
from armpy.layers import Convolution2dDescriptor
from armpy.layers.windows import channels_first, channels_last, window_span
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
) -> Tensor:
    axes = window_axes(x, _window(weights, kernel_shape), strides, pads, dilations, auto_pad)
    biases = [] if bias is None else [bias]
    return channels_first(_convolve(channels_last(x), channels_last(weights), axes, group, *biases))


def _window(weights: Tensor, kernel_shape: Ints) -> Ints:
    window = weights.shape[2:]
    require(
        kernel_shape in ((), window), f"kernel_shape {kernel_shape} does not fit {weights.info}"
    )
    return window


def _convolve(
    x: Tensor, weights: Tensor, axes: list[WindowAxis], groups: int, *bias: Tensor
) -> Tensor:
    """Convolve channels-last. A volume is a sum over its depth's taps of convolved planes."""
    if len(axes) <= 2:
        fields = plane_fields(axes)
        del fields["window"]
        layer = Convolution2dDescriptor(groups=groups, **fields)
        return from_image(as_image(x).apply(layer, as_image(weights), *bias), x.rank)
    depth, *others = axes
    x = padded(x, depth.padding, [1])
    reach = x.shape[1] - window_span(depth.window, depth.dilation) + 1
    require(reach > 0, f"a window of {depth.window} does not fit the depth of {x.info}")
    parts = []
    for tap in range(depth.window):
        first = tap * depth.dilation
        planes = x[:, first : first + reach : depth.stride]
        batch, count, *rest = planes.shape
        part = _convolve(
            planes.reshape(batch * count, *rest), weights[:, tap], others, groups, *bias
        )
        parts.append(part.reshape(batch, count, *part.shape[1:]))
        bias = ()
    return sum(parts[1:], parts[0])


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
    result = _spread(channels_last(x), weights, axes, group)
    for i, (axis, size) in enumerate(zip(axes, x.shape[2:], strict=True)):
        whole = axis.stride * (size - 1) + window_span(axis.window, axis.dilation) + extras[i]
        before, after = (0, 0) if auto_pad == "VALID" else axis.padding
        wanted = whole - before - after
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[i] if output_shape else size * axis.stride
            before = max(whole - wanted + (auto_pad != "SAME_UPPER"), 0) // 2
        result = padded(result, [-before, before + wanted - result.shape[1 + i]], [1 + i])
    if bias is not None:
        require(bias.shape == result.shape[-1:], f"bias {bias.info} does not fit {weights.info}")
        result = result + bias
    return channels_first(result)


def _spread(x: Tensor, weights: Tensor, axes: list[WindowAxis], groups: int) -> Tensor:
    """The uncropped transposed convolution of a channels-last input.

    Outputs a stride apart meet the same taps. So one plain convolution computes every such phase
    as filters of its own, and they are interleaved afterwards; no zeros are put into the input.
    """
    rank, (channels, filters) = len(axes), weights.shape[:2]
    for axis in axes:
        # The next spatial axis becomes two at the end: its taps, reversed, and its phases.
        weights = weights.transpose(0, 1, *range(3, weights.rank), 2)
        lead, last = weights.shape[:-1], weights.rank - 1
        dilated = padded(weights[..., None], [0, axis.dilation - 1], [last + 1])
        taps = -(-window_span(axis.window, axis.dilation) // axis.stride)
        length = axis.window * axis.dilation
        weights = padded(dilated.reshape(*lead, length), [0, taps * axis.stride - length], [last])
        weights = weights.reshape(*lead, taps, axis.stride)[..., ::-1, :]
    window, phases, depth = weights.shape[2::2], weights.shape[3::2], channels // groups
    grouped = weights.reshape(groups, depth, *weights.shape[1:])
    ordered = grouped.transpose(0, *range(4, grouped.rank, 2), 2, *range(3, grouped.rank, 2), 1)
    full = [WindowAxis(taps, padding=(taps - 1, taps - 1)) for taps in window]
    stacked = ordered.reshape(groups * math.prod(phases) * filters, *window, depth)
    result = _convolve(x, stacked, full, groups)

    batch, *image, _ = result.shape
    pairs = (axis for i in range(rank) for axis in (1 + i, rank + 2 + i))
    blocks = result.reshape(batch, *image, groups, *phases, filters)
    sizes = (size * phase for size, phase in zip(image, phases, strict=True))
    return blocks.transpose(0, *pairs, rank + 1, 2 * rank + 2).reshape(
        batch, *sizes, groups * filters
    )
