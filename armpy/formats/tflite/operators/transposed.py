"""Transposed convolutions of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tflite import Padding, TensorType

from armpy import layers
from armpy.formats.tflite.operators import dynamic_range
from armpy.formats.tflite.operators.custom_options import native_window
from armpy.formats.tflite.operators.node import Node, integers, require_rank
from armpy.formats.tflite.operators.padding import spatial_padding
from armpy.formats.tflite.operators.products import product_operands, zero_int32_bias
from armpy.formats.tflite.operators.table import operator
from armpy.layers.sliding_window import window_span
from armpy.network import Tensor
from armpy.tensor import DataType


def transposed_geometry(
    padding: int,
    x: Tensor,
    image: Sequence[int],
    window: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> tuple[Any, Any, Any, Any]:
    """The stride, crops, dilation and output padding that make an output of the size `image`."""
    pads = spatial_padding(padding, image, window, stride, dilation)
    spans = map(window_span, window, dilation)
    excess = [
        (size - 1) * step + span - before - wanted
        for size, step, span, (before, _), wanted in zip(
            x.shape[1:-1], stride, spans, pads, image, strict=True
        )
    ]
    crops = tuple((before, max(more, 0)) for (before, _), more in zip(pads, excess, strict=True))
    return stride, crops, dilation, tuple(max(-more, 0) for more in excess)


@operator("TRANSPOSE_CONV")
def transpose_conv(
    node: Node,
    shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    quantized_bias_type: int = TensorType.FLOAT32,
) -> Tensor:
    image = integers(shape, "the output shape", 4)[1:3]
    require_rank(x, 4)
    require_rank(weights, 4)
    stride = (stride_h, stride_w)
    geometry = transposed_geometry(padding, x, image, weights.shape[1:3], stride, (1, 1))
    layer = layers.TransposeConvolution2dDescriptor(*geometry)
    if bias is None and x.dtype is DataType.INT16 and quantized_bias_type == TensorType.INT32:
        bias = zero_int32_bias(weights)
    dynamic_range.refuse_unsigned(x, weights)
    x = dynamic_range.rounded_images(x, weights)
    return node.apply(layer, *product_operands(x, weights, bias))


@operator("Convolution2DTransposeBias", custom=native_window("stride_w", "stride_h"))
def transpose_conv_with_bias(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
) -> Tensor:
    """MediaPipe's form, whose output shape follows from the input's."""
    require_rank(x, 4)
    require_rank(weights, 4)
    image = [
        size * step if padding == Padding.SAME else (size - 1) * step + taps
        for size, step, taps in zip(
            x.shape[1:3], (stride_h, stride_w), weights.shape[1:3], strict=True
        )
    ]
    shape = node.network.to_tensor([x.shape[0], *image, weights.shape[0]])
    return transpose_conv(
        node, shape, weights, x, bias, padding=padding, stride_h=stride_h, stride_w=stride_w
    )
