"""Operators that give an image another size."""

from __future__ import annotations

import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.expressions import Symbol
from armpy.formats.common.arguments import integers, require_rank
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor
from armpy.tensor import Array, DataType

#: LiteRT interpolates signed images at fixed-point positions with this many fraction bits.
_FRACTION_BITS = 10


def _new_size(x: Tensor, size: Tensor) -> tuple[int, ...]:
    require_rank(x, 4)
    sizes = tuple(integers(size, "the size", 2))
    if min(*sizes, *x.shape[1:3]) < 1:
        raise ModelError(f"{x.info} cannot be resized to {sizes}")
    return sizes


@operator("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest_neighbor(
    node: Node,
    x: Tensor,
    size: Tensor,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    sizes = _new_size(x, size)
    if align_corners and half_pixel_centers:  # Resize has no mode for both together
        for axis, count in enumerate(sizes, 1):
            last = x.shape[axis] - 1
            at = (np.arange(count, dtype=np.float32) + 0.5) * _ratio(last + 1, count, True)
            x = _picked(x, axis, np.minimum(np.floor(at.astype(float) + 0.5), last))
        return x
    if align_corners:
        return x.apply(
            layers.ResizeDescriptor(sizes, "nearest", "align_corners", "round_prefer_ceil")
        )
    coordinates = "tf_half_pixel_for_nn" if half_pixel_centers else "asymmetric"
    return x.apply(layers.ResizeDescriptor(sizes, "nearest", coordinates, "floor"))


@operator("RESIZE_BILINEAR")
def resize_bilinear(
    node: Node,
    x: Tensor,
    size: Tensor,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    sizes = _new_size(x, size)
    if align_corners and half_pixel_centers:
        raise ModelError("align_corners and half_pixel_centers exclude each other")
    if x.dtype is DataType.UINT8:
        return _uint8_bilinear(x, sizes, align_corners, half_pixel_centers)
    if x.dtype.is_integer:
        return _fixed_point_bilinear(x, sizes, align_corners, half_pixel_centers)
    coordinates = "half_pixel" if half_pixel_centers else "asymmetric"
    return x.apply(
        layers.ResizeDescriptor(sizes, "linear", "align_corners" if align_corners else coordinates)
    )


def _ratio(size: int, count: int, align_corners: bool) -> float:
    return (size - 1) / (count - 1) if align_corners and count > 1 else size / count


def _picked(x: Tensor, axis: int, positions: Array) -> Tensor:
    return x.apply(layers.GatherDescriptor(axis), positions.astype(np.int32))


def _uint8_bilinear(
    x: Tensor, sizes: tuple[int, ...], align_corners: bool, half_pixel: bool
) -> Tensor:
    """Interpolate uint8 as LiteRT does, in float32.

    The products and sums keep LiteRT's order, because their roundings decide a result near a tie.
    """
    rows, down = _neighbours(x.shape[1], sizes[0], align_corners, half_pixel)
    columns, across = _neighbours(x.shape[2], sizes[1], align_corners, half_pixel)
    bands = [_picked(x.stored(), 1, each) for each in rows]
    first, *others = (_picked(band, 2, each) for each in columns for band in bands)

    def blend(*operands: Symbol) -> Symbol:
        top_left, bottom_left, top_right, bottom_right, dy, dx = (
            each.cast("float32") for each in operands
        )
        total = (
            top_left * (1 - dy) * (1 - dx)
            + bottom_left * dy * (1 - dx)
            + top_right * (1 - dy) * dx
            + bottom_right * dy * dx
        )
        return (total + 0.5).cast("uint8")

    return first.map(blend, *others, down.reshape(-1, 1, 1), across.reshape(-1, 1))


def _neighbours(
    size: int, count: int, align_corners: bool, half_pixel: bool
) -> tuple[list[Array], Array]:
    """The pixels before and after each output along one axis, and its distance from the first."""
    offset, ratio = np.float32(half_pixel / 2), np.float32(_ratio(size, count, align_corners))
    at = (np.arange(count, dtype=np.float32) + offset) * ratio - offset
    before, after = (each.clip(0, size - 1) for each in (np.floor(at), np.ceil(at)))
    return [before, after], at - before


def _fixed_point_bilinear(
    x: Tensor, sizes: tuple[int, ...], align_corners: bool, half_pixel: bool
) -> Tensor:
    """Interpolate signed integers as LiteRT does.

    It rounds the ratio of the sizes. The error grows along the axis, and changes
    distant pixels by several quantisation steps.
    """
    bits = _FRACTION_BITS
    one, wide = 1 << bits, "int32" if x.dtype.itemsize == 1 else "int64"
    total = x.stored()
    for axis, count in enumerate(sizes, 1):
        step, last = one * _ratio(x.shape[axis], count, align_corners), x.shape[axis] - 1
        step = np.floor(step + 0.5)
        at = np.arange(count) * step + half_pixel * (step - one) // 2
        lower, fraction = np.divmod(np.rint(at).clip(0, last * one), one)
        total = _picked(total, axis, lower).map(
            lambda near, far, weight: near.cast(wide) * (one - weight) + far.cast(wide) * weight,
            _picked(total, axis, np.minimum(lower + 1, last)),
            fraction.astype(wide).reshape(count, *[1] * (3 - axis)),
        )
    half = one * one // 2
    return total.map(lambda v: ((v + half - (v < 0).cast(wide)) >> 2 * bits).cast(x.dtype))
