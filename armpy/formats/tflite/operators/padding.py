"""SAME and VALID padding, for any number of axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tflite import Padding

from armpy.errors import ModelError
from armpy.layers.sliding_window import same_padding


def spatial_padding(
    padding: int,
    image: Sequence[int],
    window: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> Any:
    """The padding before and after each axis of `image`."""
    if padding == Padding.VALID:
        return ((0, 0),) * len(image)
    if padding != Padding.SAME:
        raise ModelError(f"padding {padding} is neither SAME nor VALID")
    if min(stride) < 1:
        raise ModelError(f"stride {stride} must be at least 1")
    return tuple(map(same_padding, image, window, stride, dilation))
