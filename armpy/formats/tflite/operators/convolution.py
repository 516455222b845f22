"""Convolutions and transposed convolutions, in two and three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tflite import Padding, TensorType

from armpy import layers
from armpy.formats.common.arguments import integers, require_rank, valid_shape
from armpy.formats.tflite import dynamic_range
from armpy.formats.tflite.custom_options import native_window
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.product_operands import product_operands, zero_int32_bias
from armpy.formats.tflite.registration import operator
from armpy.formats.tflite.window_geometry import (
    explicit_padding,
    spatial_padding,
    transposed_geometry,
)
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.layers.products.transposed_convolution import TransposeConvolutionNdDescriptor
from armpy.network import Tensor
from armpy.sizes import same
from armpy.tensor import DataType, Shape


@operator("CONV_2D", "DEPTHWISE_CONV_2D")
def conv_2d(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Tensor:
    """The shapes give the groups and the depth multiplier, which files often state wrongly."""
    require_rank(weights, 4)
    stride, dilation = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    pads = explicit_padding(padding, x, weights.shape[1:3], stride, dilation)
    layer: layers.Descriptor
    if node.record.kind == "DEPTHWISE_CONV_2D":
        dynamic_range.refuse_unsigned(x, weights)
        x = dynamic_range.rounded_images(x, weights)
        layer = layers.DepthwiseConvolution2dDescriptor(stride, pads, dilation)
    else:
        groups = max(x.shape[3] // max(weights.shape[3], 1), 1)
        asymmetric = groups > 1 or dynamic_range.scales_differ(weights)
        layer = layers.Convolution2dDescriptor(stride, pads, dilation, groups=groups)
        # For a larger window, Winograd's form in floats is quicker than integers with AVX2.
        is_pointwise = x.rank == 4 and weights.shape[1:3] == (1, 1)
        is_unpadded = all(same(pair, (0, 0)) for pair in pads)
        if is_pointwise and is_unpadded and dynamic_range.sums_in_integers(x, weights, 0, bias):
            return dynamic_range.integer_convolution(layer, x, weights, bias, asymmetric)
        x = dynamic_range.rounded_images(x, weights, asymmetric)
    return node.apply(layer, *product_operands(x, weights, bias))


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
    require_rank(x, 4)
    require_rank(weights, 4)
    stride = (stride_h, stride_w)
    image = _output_image(shape, x, stride)
    geometry = transposed_geometry(padding, x, image, weights.shape[1:3], stride, (1, 1))
    layer = layers.TransposeConvolution2dDescriptor(*geometry)
    if bias is None and x.dtype is DataType.INT16 and quantized_bias_type == TensorType.INT32:
        bias = zero_int32_bias(weights)
    dynamic_range.refuse_unsigned(x, weights)
    x = dynamic_range.rounded_images(x, weights)
    return node.apply(layer, *product_operands(x, weights, bias))


def _output_image(shape: Tensor, x: Tensor, stride: Sequence[int]) -> Shape:
    """The spatial sizes in a transposed convolution's output shape."""
    likely = [size * step for size, step in zip(x.shape, (1, *stride, 1), strict=True)]
    sizes = integers(shape, "the output shape", x.rank, guess=likely)
    return valid_shape(sizes[1:-1], "the output's image")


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
    shape = sizes_as_tensor(node.network, [x.shape[0], *image, weights.shape[0]])
    return transpose_conv(
        node, shape, weights, x, bias, padding=padding, stride_h=stride_h, stride_w=stride_w
    )


@operator("CONV_3D")
def conv_3d(
    node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None, *, padding: int
) -> Tensor:
    stride, dilation = _stride_and_dilation_3d(node, x, weights)
    pads = spatial_padding(padding, x.shape[1:4], weights.shape[:3], stride, dilation)
    layer = layers.Convolution3dDescriptor(stride, pads, dilation)
    return node.apply(layer, *product_operands(x, weights.transpose(4, 0, 1, 2, 3), bias))


@operator("CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    node: Node,
    shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    padding: int,
) -> Tensor:
    steps = _stride_and_dilation_3d(node, x, weights)
    image = _output_image(shape, x, steps[0])
    geometry = transposed_geometry(padding, x, image, weights.shape[:3], *steps)
    layer = TransposeConvolutionNdDescriptor(*geometry)
    return node.apply(layer, *product_operands(x, weights.transpose(3, 0, 1, 2, 4), bias))


def _stride_and_dilation_3d(node: Node, x: Tensor, weights: Tensor) -> tuple[Any, Any]:
    require_rank(x, 5)
    require_rank(weights, 5)
    dynamic_range.refuse_unsigned(x, weights)
    stride, dilation = (
        tuple(node.record.options.get(name.format(axis), 1) for axis in "dhw")
        for name in ("stride_{}", "dilation_{}_factor")
    )
    return stride, dilation
