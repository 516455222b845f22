"""Sliding windows over channels-last images."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy import layers
from armpy.tensor import Array


def sliding_windows(
    layer: layers.Convolution2dDescriptor | layers.Pooling2dDescriptor,
    image: Array,
    window: Sequence[int],
    padding_value: float = 0,
) -> Array:
    """A view `[batch, row, column, window row, window column, channel]` of the padded image."""
    if any(map(any, layer.padding)):
        value = np.array(padding_value, image.dtype)
        image = np.pad(image, [(0, 0), *layer.padding, (0, 0)], constant_values=value)
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(window, layer.dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(image, spans, axis=(1, 2))
    (down, across), (row_gap, column_gap) = layer.stride, layer.dilation
    return np.moveaxis(view[:, ::down, ::across, :, ::row_gap, ::column_gap], 3, -1)
