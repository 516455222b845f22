"""Pooling in two and three dimensions, and MediaPipe's operators that undo a pooling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from tflite import Padding

from armpy import layers
from armpy.errors import ModelError, UnsupportedError
from armpy.formats.common.arguments import require_rank
from armpy.formats.tflite.custom_options import flexbuffer_map, native_window
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.formats.tflite.window_geometry import (
    explicit_padding,
    spatial_padding,
)
from armpy.network import Tensor

_ALGORITHMS_2D = {"AVERAGE_POOL_2D": "average", "L2_POOL_2D": "l2", "MAX_POOL_2D": "max"}
_ALGORITHMS_3D = {"AveragePool3D": "average", "MaxPool3D": "max"}
_PADDINGS = {"SAME": Padding.SAME, "VALID": Padding.VALID}
_MEDIAPIPE_OPTIONS = native_window("stride_w", "stride_h", "width", "height")


@operator(*_ALGORITHMS_2D)
def pool_2d(
    node: Node,
    x: Tensor,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    filter_height: int,
    filter_width: int,
) -> Tensor:
    window, stride = (filter_height, filter_width), (stride_h, stride_w)
    pads = explicit_padding(padding, x, window, stride)
    layer = layers.Pooling2dDescriptor(_ALGORITHMS_2D[node.record.kind], window, stride, pads)
    if node.record.kind == "L2_POOL_2D":
        return node.apply(layer, x)
    return x.apply(layer)  # LiteRT takes the input's scale to be the output's


@operator(*_ALGORITHMS_3D, custom=flexbuffer_map)
def pool_3d(
    node: Node,
    x: Tensor,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str = "NDHWC",
) -> Tensor:
    require_rank(x, 5)
    if data_format != "NDHWC" or str(padding) not in _PADDINGS:
        raise ModelError(f"it takes NDHWC with SAME or VALID, not {data_format!r} with {padding!r}")
    window, stride = _spatial_sizes(ksize), _spatial_sizes(strides)
    pads = spatial_padding(_PADDINGS[padding], x.shape[1:4], window, stride, (1, 1, 1))
    layer = layers.Pooling3dDescriptor(_ALGORITHMS_3D[node.record.kind], window, stride, pads)
    return node.apply(layer, x)


def _spatial_sizes(sizes: Sequence[int]) -> tuple[int, int, int]:
    match sizes:
        case [1, int(depth), int(height), int(width), 1]:
            return depth, height, width
    raise ModelError(f"{sizes!r} must be five integers, of which the first and last are 1")


def _mediapipe_window(node: Node, x: Tensor) -> tuple[int, int]:
    require_rank(x, 4)
    options = _MEDIAPIPE_OPTIONS(node.record.custom_options or b"")
    window = options["height"], options["width"]
    if min(window) < 1:
        raise ModelError(f"window {window} is empty")
    if window != (options["stride_h"], options["stride_w"]):
        raise UnsupportedError("its stride must equal its window")
    return window


@operator("MaxPoolingWithArgmax2D", custom=_MEDIAPIPE_OPTIONS)
def max_pooling_with_argmax(node: Node, x: Tensor, *, padding: int) -> list[Tensor]:
    """MediaPipe's pooling. Each index is the maximum's position within its own window."""
    height, width = window = _mediapipe_window(node, x)
    pads = spatial_padding(padding, x.shape[1:3], window, window, (1, 1))
    x = x.apply(layers.PadDescriptor(((0, 0), *pads, (0, 0)), value=-np.inf))
    batch, rows, columns = x.shape[0], x.shape[1] // height, x.shape[2] // width
    windows = x[:, : rows * height, : columns * width].reshape(
        batch, rows, height, columns, width, x.shape[3]
    )
    places = windows.apply(layers.ArgMinMaxDescriptor("max", (2, 4)))
    return [windows.max((2, 4)), places.cast(node.record.outputs[-1].info.dtype)]


@operator("MaxUnpooling2D", custom=_MEDIAPIPE_OPTIONS)
def max_unpooling(node: Node, x: Tensor, places: Tensor) -> Tensor:
    height, width = _mediapipe_window(node, x)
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
