"""Convolution and pooling, which run channels-last between two transposes."""

from __future__ import annotations

import math
from typing import Any, Literal

import attrs
import numpy as np

from armpy.errors import UnsupportedError
from armpy.expressions import call
from armpy.formats.onnx.operators.arguments import require
from armpy.formats.onnx.table import Ints, NodeContext, operator
from armpy.layers import Convolution2dDescriptor, GatherDescriptor, Pooling2dDescriptor
from armpy.layers.windows import Pair, channels_first, channels_last, same_padding
from armpy.network import Tensor

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


@attrs.frozen
class WindowAxis:
    """How a window moves along one axis of an image."""

    window: int = 1
    stride: int = 1
    padding: Pair = (0, 0)
    dilation: int = 1


def window_axes(
    x: Tensor, window: Ints, strides: Ints, pads: Ints, dilations: Ints, auto_pad: AutoPad
) -> list[WindowAxis]:
    """The geometry for a channels-first input, from attributes that are empty where omitted."""
    rank = x.rank - 2
    strides, dilations, pads = (
        strides or [1] * rank,
        dilations or [1] * rank,
        pads or [0] * 2 * rank,
    )
    require(
        0 < rank == len(window) == len(strides) == len(dilations) == len(pads) / 2,
        f"window {window}, strides {strides}, dilations {dilations} and pads {pads} "
        f"do not all fit {x.info}",
    )
    require(min(*window, *strides, *dilations) > 0, "a window, stride or dilation is below 1")
    axes = []
    for i, size in enumerate(x.shape[2:]):
        small, large = same_padding(size, window[i], strides[i], dilations[i])
        padding = {
            "NOTSET": (pads[i], pads[rank + i]),
            "VALID": (0, 0),
            "SAME_UPPER": (small, large),
            "SAME_LOWER": (large, small),
        }[auto_pad]
        axes.append(WindowAxis(window[i], strides[i], padding, dilations[i]))
    return axes


def _plane(axes: list[WindowAxis]) -> dict[str, Any]:
    """A 2d descriptor's fields. One axis is taken as an image of one row."""
    rows, columns = [WindowAxis(), *axes][-2:]
    return {
        name: (getattr(rows, name), getattr(columns, name))
        for name in attrs.fields_dict(WindowAxis)
    }


def _as_image(x: Tensor) -> Tensor:
    return x[:, None] if x.rank == 3 else x


def _from_image(image: Tensor, rank: int) -> Tensor:
    return image[:, 0] if rank == 3 else image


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
    window = weights.shape[2:]
    require(
        kernel_shape in ((), window), f"kernel_shape {kernel_shape} does not fit {weights.info}"
    )
    axes = window_axes(x, window, strides, pads, dilations, auto_pad)
    if len(axes) > 2:
        raise UnsupportedError(f"convolution has one or two spatial axes, not {len(axes)}")
    fields = _plane(axes)
    del fields["window"]
    result = _as_image(channels_last(x)).apply(
        Convolution2dDescriptor(groups=group, **fields),
        _as_image(channels_last(weights)),
        *([] if bias is None else [bias]),
    )
    return channels_first(_from_image(result, x.rank))


def _pool(
    x: Tensor, algorithm: str, axes: list[WindowAxis], ceil_mode: int, **fields: str
) -> Tensor:
    fields["output_shape_rounding"] = "ceiling" if ceil_mode else "floor"

    def pooled(image: Tensor, plane: list[WindowAxis]) -> Tensor:
        return image.apply(Pooling2dDescriptor(algorithm, **_plane(plane), **fields))  # type: ignore[arg-type]

    x = channels_last(x)
    if len(axes) <= 2:
        return channels_first(_from_image(pooled(_as_image(x), axes), x.rank))
    # A box's maximum, sum and mean can each be taken one axis after another.
    for position, axis in enumerate(axes, 1):
        before, after = x.shape[:position], x.shape[position + 1 :]
        line = pooled(x.reshape(math.prod(before), 1, x.shape[position], math.prod(after)), [axis])
        x = line.reshape(*before, line.shape[2], *after)
    return channels_first(x)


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
    if node.output_count == 1:
        return [maxima]
    return [maxima, _positions(x, maxima, axes, "F" if storage_order else "C")]


def _positions(
    x: Tensor, maxima: Tensor, axes: list[WindowAxis], order: Literal["C", "F"]
) -> Tensor:
    """The flat position in `x` of each window's first maximum."""
    image, area = x.shape[2:], math.prod(x.shape[2:])
    grid = np.indices((*(axis.window for axis in axes), *maxima.shape[2:]), sparse=True)
    cells = np.broadcast_arrays(
        *(
            grid[i] * axis.dilation + grid[len(axes) + i] * axis.stride - axis.padding[0]
            for i, axis in enumerate(axes)
        )
    )
    inside = np.all(
        [(0 <= at) & (at < size) for at, size in zip(cells, image, strict=True)], axis=0
    )
    taps = (-1, *maxima.shape[2:])
    sources = np.ravel_multi_index(cells, image, mode="clip").astype(np.int32).reshape(taps)
    windows = x.reshape(*x.shape[:2], area).apply(GatherDescriptor(2), sources)
    first = windows.map(
        lambda value, top, at, valid: call("where", valid & (value == top), at, area - 1),
        maxima[:, :, None],
        sources,
        inside.reshape(taps),
    ).min([2])
    numbering = x.network.add_constant(np.arange(area).reshape(image, order=order).ravel())
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(axes))
    return numbering.apply(GatherDescriptor(), first) + planes * area
