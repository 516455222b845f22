"""Operators that read an image between its pixels, at positions that a run computes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from armpy import layers
from armpy.formats.common.arguments import require
from armpy.formats.common.shapes import broadcast, shape_argument
from armpy.formats.onnx.registration import Ints, operator
from armpy.formats.onnx.window_geometry import window_axes, window_cells
from armpy.layers.positions import positions
from armpy.network import Network, Tensor
from armpy.sizes import example, largest, smallest
from armpy.tensor import DataType, TensorInfo

_TAPS = {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}


def _weight(distance: Any, mode: str) -> Any:
    if mode != "cubic":
        return 1 - distance
    near = (1.25 * distance - 2.25) * distance * distance + 1
    far = ((-0.75 * distance + 3.75) * distance - 6) * distance + 3
    return np.where(distance <= 1, near, far)


def _reflected(at: Any, low: float, span: int) -> Any:
    """Mirror a coordinate until it lies between `low` and `low + span`."""
    distance = abs((at - low) % largest(2 * span, 1) - span)
    # In halves, the far end is a whole number, and so may be a free size.
    return (2 * span + int(2 * low) - 2 * distance) * 0.5 * smallest(span, 1)


def _taps(at: Tensor, size: int, mode: str, mirrors: Any, zeros: bool) -> tuple[Tensor, Tensor]:
    """The pixels around each coordinate and their weights, along a new last axis."""
    at = at.map(np.rint) if mode == "nearest" else at

    def pixel(at: Any, tap: Any) -> Any:
        place = _reflected(np.floor(at) + tap, *mirrors) if mirrors else np.floor(at) + tap
        return np.clip(place.cast("int32"), 0, size - 1)

    def weight(at: Any, tap: Any) -> Any:
        place = np.floor(at) + tap
        value = _weight(abs(at - place), mode)
        return np.where((place >= 0) & (place < size), value, 0) if zeros else value

    taps = np.array(_TAPS[mode], at.dtype.numpy)
    return at[..., None].map(pixel, taps), at[..., None].map(weight, taps)


def _weighted_pixels(x: Tensor, taps: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """Each sampled pixel times its weight, as (batch, channel, point, tap).

    `taps` has the pixels and the weights along each axis, both as (batch, point, tap).
    """
    pixels, weights = taps[0]
    for size, (inner, share) in zip(x.shape[3:], taps[1:], strict=True):
        shape = (*pixels.shape[:2], pixels.shape[2] * inner.shape[2])
        pixels = (pixels[..., None] * size + inner[:, :, None]).reshape(*shape)
        weights = (weights[..., None] * share[:, :, None]).reshape(*shape)
    planes = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    values = planes.apply(layers.GatherDescriptor(2, 1), pixels).decoded()
    # A pixel without weight must not pass on a NaN.
    return values.map(lambda v, w: np.where(w == 0, 0, v * w), weights[:, None])


@operator("AffineGrid")
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    """ONNX also defines this as a function, but that one wrongly drops a batch axis of size 1."""
    sizes = shape_argument(size, (*theta.shape[:1], 1, *[2] * (int(size.size) - 2)), "the size")
    image = TensorInfo(sizes[2:], theta.decoded().dtype)
    require(
        image.rank in (2, 3) and theta.shape == (sizes[0], image.rank, image.rank + 1),
        f"{theta.info} does not hold the transforms of images {list(example(sizes))}",
    )
    matrices = theta.decoded().reshape(sizes[0], *[1] * image.rank, *theta.shape[1:])
    grid = matrices[..., -1]
    for axis, count in enumerate(image.shape):
        places = _grid_line(theta.network, count, bool(align_corners), image.dtype)
        grid = grid + matrices[..., -2 - axis] * places.along(1 + axis, grid.rank)
    return grid.cast(theta.dtype)


def _grid_line(network: Network, count: int, align_corners: bool, dtype: DataType) -> Tensor:
    """The centres of `count` pixels, between -1 and 1. Aligned, the outermost lie on those."""
    span = largest(count - 1, 1) if align_corners else count
    first = -span if align_corners else 1 - count
    return positions(network, count, lambda at: (2 * at + first).cast(dtype) / span, dtype)


@operator("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "cubic", "bicubic", "nearest"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    image = x.shape[2:]
    require(
        image
        and grid.rank == x.rank
        and (x.shape[0], len(image)) == (grid.shape[0], grid.shape[-1]),
        f"{grid.info} is not a grid for {x.info}",
    )
    points = grid.decoded().reshape(x.shape[0], math.prod(grid.shape[1:-1]), len(image))
    method, taps = mode.removeprefix("bi"), []
    for axis, size in enumerate(image):
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        at = (points[..., -1 - axis] + 1) * span * 0.5 + low
        mirrors = (low, span) if padding_mode == "reflection" else None
        # Rounding a tie is not symmetric, so nearest must reflect first. The other modes need not.
        if mirrors and method == "nearest":
            at = _reflected(at, *mirrors)
        taps.append(_taps(at, size, method, mirrors, padding_mode == "zeros"))
    sampled = _weighted_pixels(x, taps).sum(-1)
    return sampled.reshape(*x.shape[:2], *grid.shape[1:-1]).cast(x.dtype)


@operator("DeformConv")
def deform_conv(
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window, out = weights.shape[2:], offsets.shape[2:]
    axes = window_axes(x, window, strides, pads, dilations, "NOTSET")
    batch, channels, *image = x.shape
    area, filters = math.prod(window), weights.shape[0]
    require(
        min(group, offset_group) > 0
        and tuple(kernel_shape or window) == window
        and channels == weights.shape[1] * group
        and not (filters % group or channels % offset_group)
        and offsets.shape[:2] == (batch, offset_group * area * len(axes))
        and out == tuple(axis.count(size) for axis, size in zip(axes, image, strict=True)),
        f"{x.info}, {weights.info} and {offsets.info} do not fit together",
    )
    parts, points = batch * offset_group, math.prod(out)
    moves = offsets.decoded().reshape(parts, area, len(axes), points)
    taps = []
    for i, (cells, size) in enumerate(zip(window_cells(x.network, axes, out), image, strict=True)):
        at = moves[:, :, i] + broadcast(cells, (*window, *out)).reshape(area, points)
        taps.append(_taps(at.reshape(parts, area * points), size, "linear", None, zeros=True))
    columns = _weighted_pixels(x.reshape(parts, channels // offset_group, *image), taps).sum(-1)
    if mask is not None:
        columns = columns * mask.reshape(parts, 1, area * points)
    depth = weights.shape[1] * area
    matrices = weights.decoded().reshape(group, filters // group, depth)
    result = (matrices @ columns.reshape(batch, group, depth, points)).reshape(batch, filters, *out)
    return (result if bias is None else result + bias.along(1, x.rank)).cast(x.dtype)
