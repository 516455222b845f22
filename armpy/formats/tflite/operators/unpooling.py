"""MediaPipe's pair of operators that undo a pooling. An index is a place within its window."""

from __future__ import annotations

import numpy as np

from armpy import layers
from armpy.errors import ModelError, UnsupportedError
from armpy.formats.tflite.operators.custom_options import native_window
from armpy.formats.tflite.operators.node import Node, require_rank
from armpy.formats.tflite.operators.padding import spatial_padding
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor

_OPTIONS = native_window("stride_w", "stride_h", "width", "height")


def _window(node: Node, x: Tensor) -> tuple[int, int]:
    require_rank(x, 4)
    options = _OPTIONS(node.record.custom_options or b"")
    window = options["height"], options["width"]
    if min(window) < 1:
        raise ModelError(f"window {window} is empty")
    if window != (options["stride_h"], options["stride_w"]):
        raise UnsupportedError("its stride must equal its window")
    return window


@operator("MaxPoolingWithArgmax2D", custom=_OPTIONS)
def max_pooling_with_argmax(node: Node, x: Tensor, *, padding: int) -> list[Tensor]:
    height, width = window = _window(node, x)
    pads = spatial_padding(padding, x.shape[1:3], window, window, (1, 1))
    x = x.apply(layers.PadDescriptor(((0, 0), *pads, (0, 0)), value=-np.inf))
    batch, rows, columns = x.shape[0], x.shape[1] // height, x.shape[2] // width
    windows = x[:, : rows * height, : columns * width].reshape(
        batch, rows, height, columns, width, x.shape[3]
    )
    places = windows.apply(layers.ArgMinMaxDescriptor("max", (2, 4)))
    return [windows.max((2, 4)), places.cast(node.record.outputs[-1].info.dtype)]


@operator("MaxUnpooling2D", custom=_OPTIONS)
def max_unpooling(node: Node, x: Tensor, places: Tensor) -> Tensor:
    height, width = _window(node, x)
    if places.shape != x.shape:
        raise ModelError(f"{x.info} and its indices {places.info} differ in shape")
    batch, rows, columns, channels = x.shape
    spread = (batch, rows, 1, columns, 1, channels)
    windows = x.reshape(*spread).map(
        lambda value, place, here: np.where(place.cast("int32") == here, value, 0),
        places.reshape(*spread),
        np.arange(height * width, dtype=np.int32).reshape(height, 1, width, 1),
    )
    return windows.reshape(batch, rows * height, columns * width, channels)
