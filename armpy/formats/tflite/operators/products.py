"""Convolutions and matrix products."""

from __future__ import annotations

import numpy as np
from tflite import FullyConnectedOptionsWeightsFormat as WeightsFormat

from armpy import layers
from armpy.errors import ModelError, UnsupportedError
from armpy.formats.tflite.operators import dynamic_range
from armpy.formats.tflite.operators.node import Node, require_rank
from armpy.formats.tflite.operators.table import operator
from armpy.formats.tflite.operators.windows import explicit_padding
from armpy.formats.tflite.tensors import SMALLEST_SCALE
from armpy.network import Tensor
from armpy.tensor import DataType, Quantization


def product_operands(
    x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Make the operands all real, or all quantised."""
    bias = None if bias is None else bias.reshape(bias.size)
    if x.dtype.is_float:
        return x, dynamic_range.real_weights(weights), None if bias is None else bias.decoded()
    if bias is not None and x.info.quantization and weights.info.quantization:
        # The bias is added to the integer sums, so its own scale, if it has one, does not count.
        scale = np.outer(x.info.quantization.scale, weights.info.quantization.scale).squeeze()
        axis = 0 if scale.ndim else None
        bias = bias.labelled(Quantization(np.maximum(scale, SMALLEST_SCALE), 0, axis))
    return x, weights, bias


def zero_int32_bias(weights: Tensor) -> Tensor:
    """The bias's type chooses how sums of int16 values are rounded, even where there is none."""
    return weights.network.add_constant(np.zeros(weights.shape[0], np.int32))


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
    """The shapes decide the groups and the depth multiplier, whose option is often wrong."""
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
        x = dynamic_range.rounded_images(x, weights, asymmetric)
        layer = layers.Convolution2dDescriptor(stride, pads, dilation, groups=groups)
    return node.apply(layer, *product_operands(x, weights, bias))


@operator("FULLY_CONNECTED")
def fully_connected(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    keep_num_dims: bool = False,
    weights_format: int = WeightsFormat.DEFAULT,
    asymmetric_quantize_inputs: bool = False,
) -> Tensor:
    if weights_format != WeightsFormat.DEFAULT:
        raise UnsupportedError("shuffled weights are not supported")
    x = dynamic_range.rounded_flat_rows(x, weights, asymmetric_quantize_inputs)
    # LiteRT's kernel for 16-bit weights rounds as its convolutions do.
    arithmetic = "tflite" if weights.dtype is DataType.INT16 else "nearest"
    layer = layers.FullyConnectedDescriptor(transpose_weights=True, arithmetic=arithmetic)
    rows = node.apply(layer, *product_operands(x, weights, bias))
    if not keep_num_dims:
        return rows
    if x.shape[-1:] != weights.shape[1:]:
        raise ModelError(f"the last axes of {x.info} and of the weights {weights.info} differ")
    return rows.reshape(*x.shape[:-1], rows.shape[1])


@operator("BATCH_MATMUL")
def batch_matmul(
    node: Node,
    x: Tensor,
    y: Tensor,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Tensor:
    if x.dtype is y.dtype is DataType.INT8 and node.output.dtype is DataType.INT32:
        # LiteRT gives the sums of the stored integers, whatever their scales and zero points.
        layer = layers.BatchMatMulDescriptor(adj_x, adj_y, zero_points=(0, 0))
        return x.stored().apply(layer, y.stored())
    dynamic_range.refuse_unsigned(x, y)
    x = dynamic_range.rounded_rows(x, y, asymmetric_quantize_inputs, -2 if adj_x else -1)
    return node.apply(layers.BatchMatMulDescriptor(adj_x, adj_y), *product_operands(x, y))
