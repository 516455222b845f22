"""Matrix products, and the other operators on matrices."""

from __future__ import annotations

from tflite import FullyConnectedOptionsWeightsFormat as WeightsFormat

from armpy import layers
from armpy.errors import ModelError, UnsupportedError
from armpy.expressions import call
from armpy.formats.common.dequantized_weights import block_weights_of
from armpy.formats.common.shapes import coordinates
from armpy.formats.tflite import dynamic_range
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.operators.arithmetic import select_v2
from armpy.formats.tflite.product_operands import product_operands
from armpy.formats.tflite.registration import operator
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import smallest, surely_at_least
from armpy.tensor import DataType, TensorInfo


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
    is_hybrid = weights.rank == 2 and dynamic_range.sums_in_integers(x, weights, 0, bias)
    if is_hybrid and not x.size % weights.shape[1]:
        rows = x.reshape(-1, weights.shape[1])
        rows = dynamic_range.integer_product(rows, weights, 0, bias, asymmetric_quantize_inputs)
    else:
        rows = _plain_rows(node, x, weights, bias, asymmetric_quantize_inputs)
    if not keep_num_dims:
        return rows
    if x.shape[-1:] != weights.shape[1:]:
        raise ModelError(f"the last axes of {x.info} and of the weights {weights.info} differ")
    return rows.reshape(*x.shape[:-1], rows.shape[1])


def _plain_rows(
    node: Node, x: Tensor, weights: Tensor, bias: Tensor | None, asymmetric: bool
) -> Tensor:
    """FULLY_CONNECTED with operands that are all real, or all quantised."""
    is_blockwise = any(each and each.blocks for each in node.record.inputs[1:2])
    x = dynamic_range.rounded_flat_rows(x, weights, asymmetric, is_blockwise)
    x, weights, bias = product_operands(x, weights, bias)
    if x.dtype is weights.dtype and (narrow := block_weights_of(weights)):
        return narrow.product(x.reshape(-1, narrow.depth), bias)
    # LiteRT's kernel for 16-bit weights rounds as its convolutions do.
    arithmetic = "tflite" if weights.dtype is DataType.INT16 else "nearest"
    layer = layers.FullyConnectedDescriptor(transpose_weights=True, arithmetic=arithmetic)
    return node.apply(layer, x, weights, bias)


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
    filter_axis, meets_matrix = int(not adj_y), not adj_x and x.rank >= y.rank == 2
    if meets_matrix and dynamic_range.sums_in_integers(x, y, filter_axis, None):
        rows = x.reshape(-1, x.shape[-1])
        rows = dynamic_range.integer_product(rows, y, filter_axis, None, asymmetric_quantize_inputs)
        return rows.reshape(*x.shape[:-1], rows.shape[1])
    x = dynamic_range.rounded_rows(x, y, asymmetric_quantize_inputs, -2 if adj_x else -1)
    x, y, _ = product_operands(x, y)
    if x.dtype is y.dtype and not adj_x and (narrow := block_weights_of(y, not adj_y)):
        return narrow.product(x)
    return node.apply(layers.BatchMatMulDescriptor(adj_x, adj_y), x, y)


@operator("MATRIX_SET_DIAG")
def matrix_set_diag(node: Node, x: Tensor, diagonal: Tensor) -> Tensor:
    if x.rank < 2 or diagonal.shape != (*x.shape[:-2], smallest(*x.shape[-2:])):
        raise ModelError(f"{diagonal.info} is not a diagonal of {x.info}")
    rows, columns = x.shape[-2:]
    if surely_at_least(columns, rows):
        laid = diagonal[..., None]
    elif surely_at_least(rows, columns):
        laid = diagonal[..., None, :]
    else:
        sources = positions(node.network, rows, lambda row: call("min", row, columns - 1))
        laid = diagonal.take(sources, -1)[..., None]
    return select_v2(node, coordinates(x, -2) == coordinates(x, -1), laid, x)


@operator("MATRIX_DIAG")
def matrix_diag(node: Node, diagonal: Tensor) -> Tensor:
    square = TensorInfo((*diagonal.shape, *diagonal.shape[-1:]), diagonal.dtype)
    return matrix_set_diag(node, node.network.fill(square, 0), diagonal)
