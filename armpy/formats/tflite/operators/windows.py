"""Pooling, and the padding that it shares with convolution."""

from __future__ import annotations

from collections.abc import Sequence

from armpy import layers
from armpy.formats.tflite.operators.node import Node, require_rank
from armpy.formats.tflite.operators.padding import spatial_padding
from armpy.formats.tflite.operators.table import operator
from armpy.layers.sliding_window import Pair
from armpy.network import Tensor

_ALGORITHMS = {"AVERAGE_POOL_2D": "average", "L2_POOL_2D": "l2", "MAX_POOL_2D": "max"}


def explicit_padding(
    padding: int, x: Tensor, window: Sequence[int], stride: Pair, dilation: Pair = (1, 1)
) -> tuple[Pair, Pair]:
    require_rank(x, 4)
    rows, columns = spatial_padding(padding, x.shape[1:3], window, stride, dilation)
    return rows, columns


@operator(*_ALGORITHMS)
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
    layer = layers.Pooling2dDescriptor(_ALGORITHMS[node.record.kind], window, stride, pads)
    if node.record.kind == "L2_POOL_2D":
        return node.apply(layer, x)
    return x.apply(layer)  # LiteRT takes the input's scale to be the output's


@operator("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(
    node: Node, x: Tensor, *, radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    require_rank(x, 4)
    return node.apply(layers.NormalizationDescriptor(2 * radius + 1, alpha, beta, bias), x)
