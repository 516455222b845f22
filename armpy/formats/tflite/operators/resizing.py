"""Operators that give an image another size."""

from __future__ import annotations

import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.expressions import Symbol, as_symbol, call
from armpy.formats.common.arguments import integers, require_rank, valid_shape
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import at_least, example, largest
from armpy.tensor import DataType

#: LiteRT interpolates signed images at fixed-point positions with this many fraction bits.
_FRACTION_BITS = 10


def _new_size(x: Tensor, size: Tensor) -> tuple[int, ...]:
    require_rank(x, 4)
    sizes = tuple(integers(size, "the size", 2, guess=[2 * each for each in x.shape[1:3]]))
    if any(each < 1 for each in (*sizes, *x.shape[1:3])):
        raise ModelError(f"{x.info} cannot be resized to {example(sizes)}")
    valid_shape((x.shape[0], *sizes, x.shape[3]), "the resized shape")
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
            at = _scaled_positions(x, axis, count, True, 0.5)
            x = _picked(x, axis, at.map(lambda each: call("round_away", each)))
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


def _ratio(size: int, count: int, align_corners: bool) -> tuple[int, int]:
    """How far apart two outputs lie in the input, as a numerator and a denominator."""
    corner = at_least(count, 2) if align_corners else 0
    return size - corner, largest(count - 1, 1) if align_corners else count


def _scaled_positions(
    x: Tensor, axis: int, count: int, align_corners: bool, offset: float
) -> Tensor:
    """Each output's number plus `offset`, times the ratio of the sizes, in float32."""
    old, new = (as_symbol(n).cast("float32") for n in _ratio(x.shape[axis], count, align_corners))
    return positions(
        x.network, count, lambda i: (i.cast("float32") + offset) * (old / new), DataType.FLOAT32
    )


def _picked(x: Tensor, axis: int, at: Tensor) -> Tensor:
    """The pixels at these whole positions. One outside the image moves to its edge."""
    return x.take(_clamped(at.cast("int32"), x.shape[axis] - 1), axis)


def _clamped(at: Tensor, last: int) -> Tensor:
    return at.map(lambda each: call("clip", each, 0, last))


def _axes_in_order(x: Tensor, sizes: tuple[int, ...]) -> tuple[int, int]:
    """Columns are picked a pixel at a time, which is slow, so they go when rows are fewest."""
    return (2, 1) if example(sizes[0] - x.shape[1]) > 0 else (1, 2)


def _uint8_bilinear(
    x: Tensor, sizes: tuple[int, ...], align_corners: bool, half_pixel: bool
) -> Tensor:
    """Interpolate uint8 as LiteRT does, in float32.

    The products and sums keep LiteRT's order, because their roundings decide a result near a tie.
    """
    rows, down = _neighbours(x, 1, sizes[0], align_corners, half_pixel)
    columns, across = _neighbours(x, 2, sizes[1], align_corners, half_pixel)
    if _axes_in_order(x, sizes)[0] == 1:
        bands = [_picked(x.stored(), 1, each) for each in rows]
        first, *others = (_picked(band, 2, each) for each in columns for band in bands)
    else:
        strips = [_picked(x.stored(), 2, each) for each in columns]
        first, *others = (_picked(strip, 1, each) for strip in strips for each in rows)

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

    # With a weight for each channel too, a whole line of pixels is one run of vectors.
    line = across.along(0, 2).apply(layers.BroadcastDescriptor(first.shape[2:]))
    return first.map(blend, *others, down.along(1, 4), line)


def _neighbours(
    x: Tensor, axis: int, count: int, align_corners: bool, half_pixel: bool
) -> tuple[list[Tensor], Tensor]:
    """The pixels before and after each output along one axis, and its distance from the first."""
    at = _scaled_positions(x, axis, count, align_corners, half_pixel / 2) - half_pixel / 2
    before = _clamped(at.map(np.floor), x.shape[axis] - 1)
    return [before, at.map(np.ceil)], at - before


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
    for axis in _axes_in_order(x, sizes):
        count = sizes[axis - 1]
        old, new = _ratio(x.shape[axis], count, align_corners)
        step, last = (2 * one * old + new) // (2 * new), x.shape[axis] - 1
        at = positions(x.network, count, dtype=DataType.INT64) * step
        at = _clamped(at + half_pixel * (step - one) // 2, last * one)
        total = _picked(total, axis, at // one).map(
            lambda near, far, weight: near.cast(wide) * (one - weight) + far.cast(wide) * weight,
            _picked(total, axis, at // one + 1),
            (at % one).cast(wide).along(axis, 4),
        )
    half = one * one // 2
    return total.map(lambda v: ((v + half - (v < 0).cast(wide)) >> 2 * bits).cast(x.dtype))
