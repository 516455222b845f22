"""Geometry shared by the layers that slide a window over an image."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armpy.network.descriptor import Descriptor
from armpy.sizes import largest, same, surely_at_least
from armpy.tensor import MAX_ELEMENTS, Shape

Pair = tuple[int, int]


def window_span(window: int, dilation: int) -> int:
    """How many pixels a dilated window reaches over, from its first tap to its last."""
    return (window - 1) * dilation + 1


def same_padding(size: int, window: int, stride: int = 1, dilation: int = 1) -> Pair:
    """The padding that gives `ceil(size / stride)` outputs. An odd total puts the extra after."""
    span = window_span(window, dilation)
    total = 0 if same(span, 1) else (-(-size // stride) - 1) * stride + span - size
    if not surely_at_least(span, stride):
        total = largest(total, 0)
    return total // 2, total - total // 2


def check_window(
    layer: Descriptor, stride: Sequence[int], dilation: Sequence[int], padding: Sequence[Pair]
) -> None:
    """Refuse a stride, dilation or padding that no image could be used with."""
    if any(step < 1 for step in (*stride, *dilation)):
        raise layer.error(f"stride {stride} and dilation {dilation} must be at least 1")
    if any(step > MAX_ELEMENTS for step in (*stride, *dilation)):
        raise layer.error(f"stride {stride} and dilation {dilation} must be at most {MAX_ELEMENTS}")
    if any(width < 0 for pair in padding for width in pair):
        raise layer.error(f"padding {padding} is negative")


def window_counts(
    layer: Descriptor,
    image: Sequence[int],
    window: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[Pair],
    planes: int = 1,
) -> Shape:
    """How many places the window takes along each axis of the padded image.

    `planes` is the batch times the channels. The padded input must be within the limit on a
    tensor's size, because kernels compute indices into it even where they do not store it.
    """
    padded = [size + sum(pair) for size, pair in zip(image, padding, strict=True)]
    if largest(planes, 1) * math.prod(padded) > MAX_ELEMENTS:
        raise layer.error(
            f"with padding {tuple(padding)}, the input is above the limit of "
            f"{MAX_ELEMENTS} elements"
        )
    spare = [
        size - window_span(taps, gap)
        for size, taps, gap in zip(padded, window, dilation, strict=True)
    ]
    if any(taps < 1 for taps in window) or any(room < 0 for room in spare):
        raise layer.error(
            f"window {tuple(window)} with dilation {tuple(dilation)} does not fit "
            f"image {tuple(image)} with padding {tuple(padding)}"
        )
    return tuple(room // step + 1 for room, step in zip(spare, stride, strict=True))
