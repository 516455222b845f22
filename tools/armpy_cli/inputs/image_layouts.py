"""Tells from an input's declared shape whether it is one picture, and what each axis means."""

from __future__ import annotations

import re
from collections.abc import Mapping

import attrs

from armpy import TensorSpec

_AXES = ("nhwc", "nchw", "hwc", "chw", "nhw", "hw")
_CHANNELS = (3, 1, 4)  # the likeliest first
_HEIGHT = re.compile(r"^h$|_h$|height|rows", re.IGNORECASE)
_WIDTH = re.compile(r"^w$|_w$|width|col", re.IGNORECASE)
_BATCH = re.compile(r"^(n|b|bs)$|batch", re.IGNORECASE)
_SEQUENCE = re.compile(r"seq|time|token|sample|frame|feature|point", re.IGNORECASE)


@attrs.frozen
class Layout:
    #: A letter for each axis: batch, channels, height or width.
    axes: str
    #: The sizes that the model fixes, by letter.
    sizes: Mapping[str, int]

    @property
    def channels(self) -> int:
        return self.sizes.get("c", 1)


def layout_of(spec: TensorSpec) -> Layout | None:
    shape = spec.shape or ()
    fitting = [
        Layout(axes, {x: size for x, size in named.items() if isinstance(size, int)})
        for axes in _AXES
        if len(axes) == len(shape) and _is_picture(named := dict(zip(axes, shape, strict=True)))
    ]
    if not fitting or not (spec.dtype.is_float or spec.dtype.is_integer):
        return None
    return min(fitting, key=lambda layout: _CHANNELS.index(layout.channels))


def _is_picture(sizes: Mapping[str, int | str]) -> bool:
    batch, height, width = sizes.get("n", 1), sizes["h"], sizes["w"]
    if sizes.get("c", 1) not in _CHANNELS or (isinstance(batch, int) and batch != 1):
        return False
    if any(isinstance(size, int) and size <= 1 for size in (height, width)):
        return False
    if len(sizes) == 4:
        return True
    # With fewer axes, a free size is more often a batch of vectors or the length of a sequence.
    if isinstance(batch, str) and width == 3:  # a batch of lists of points
        return False
    names = [size for size in (height, width) if isinstance(size, str)]
    if any(_BATCH.search(name) or _SEQUENCE.search(name) for name in names):
        return False
    if isinstance(height, int) and isinstance(width, str):  # as in a spectrogram, [1, 80, T]
        return sizes.get("c", 1) != 1 or bool(_WIDTH.search(width))
    if isinstance(height, int) or _HEIGHT.search(height):
        return True
    return len(sizes) == 3 and isinstance(width, str)
