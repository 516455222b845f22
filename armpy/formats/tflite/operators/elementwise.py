"""Operators that work element by element."""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.operators.node import Node
from armpy.formats.tflite.operators.table import operator
from armpy.layers.quantized.fixed_point import scaled
from armpy.layers.quantized.scales import centred, is_narrow, is_symmetric_int16, scale_of
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo

Curve = layers.ElementwiseUnaryDescriptor | layers.ActivationDescriptor
_UNARY = ("ABS", "CEIL", "COS", "EXP", "FLOOR", "LOG", "LOGICAL_NOT", "NEG", "ROUND", "RSQRT")
_ONE_INPUT: dict[str, Curve] = {
    **{
        kind: layers.ElementwiseUnaryDescriptor(kind.lower())
        for kind in (*_UNARY, "SIGN", "SIN", "SQRT", "SQUARE")
    },
    "ELU": layers.ActivationDescriptor("elu"),
    "HARD_SWISH": layers.ActivationDescriptor("hard_swish"),
    "LOGISTIC": layers.ActivationDescriptor("sigmoid"),
    "RELU": layers.ActivationDescriptor("relu"),
    "RELU6": layers.ActivationDescriptor("bounded_relu", 6, 0),
    "RELU_0_TO_1": layers.ActivationDescriptor("bounded_relu", 1, 0),
    "RELU_N1_TO_1": layers.ActivationDescriptor("bounded_relu", 1, -1),
    "TANH": layers.ActivationDescriptor("tanh"),
}
_TWO_INPUTS: dict[str, layers.Descriptor] = {
    **{
        kind: layers.ElementwiseBinaryDescriptor(kind.lower())
        for kind in ("ADD", "ATAN2", "BITWISE_XOR", "DIV", "FLOOR_DIV", "MUL", "SUB")
    },
    "FLOOR_MOD": layers.ElementwiseBinaryDescriptor("mod"),
    "MAXIMUM": layers.ElementwiseBinaryDescriptor("max"),
    "MINIMUM": layers.ElementwiseBinaryDescriptor("min"),
    "POW": layers.ElementwiseBinaryDescriptor("power"),
    "RIGHT_SHIFT": layers.ElementwiseBinaryDescriptor("shift_right"),
    "SQUARED_DIFFERENCE": layers.ElementwiseBinaryDescriptor("squared_difference"),
    "EQUAL": layers.ComparisonDescriptor("equal"),
    "NOT_EQUAL": layers.ComparisonDescriptor("not_equal"),
    "GREATER": layers.ComparisonDescriptor("greater"),
    "GREATER_EQUAL": layers.ComparisonDescriptor("greater_or_equal"),
    "LESS": layers.ComparisonDescriptor("less"),
    "LESS_EQUAL": layers.ComparisonDescriptor("less_or_equal"),
    "LOGICAL_AND": layers.LogicalBinaryDescriptor("and"),
    "LOGICAL_OR": layers.LogicalBinaryDescriptor("or"),
    "PRELU": layers.PreluDescriptor(),
}


@operator(*_ONE_INPUT)
def unary(node: Node, x: Tensor) -> Tensor:
    return _curve(node, _ONE_INPUT[node.record.kind], x)


def _curve(node: Node, layer: Curve, x: Tensor) -> Tensor:
    return node.apply(attrs.evolve(layer, coarse=is_narrow(x.info)), x)


@operator(*_TWO_INPUTS)
def binary(node: Node, x: Tensor, y: Tensor, *, pot_scale_int16: bool = False) -> Tensor:
    slopes_of_8_bits = node.record.kind == "PRELU" and y.dtype is DataType.INT8
    if x.dtype is not y.dtype and not (slopes_of_8_bits and x.dtype is DataType.INT16):
        raise ModelError(f"its inputs {x.info} and {y.info} differ in type")
    if node.record.kind in ("MAXIMUM", "MINIMUM"):
        x, y = x.stored(), y.stored()  # LiteRT takes their scales to be the output's
    if node.record.kind == "RIGHT_SHIFT":
        widest = 8 * x.dtype.itemsize - 1
        y = y.map(lambda count: np.clip(count, 0, widest))
    if _is_rounded_comparison(node.record.kind, x.info, y.info):
        x, y = _in_256ths(x), _in_256ths(y)
    if pot_scale_int16 and all(map(_has_binary_steps, (x.info, y.info, node.output))):
        # LiteRT shifts the finer input to the output's scale, and so rounds it, before adding.
        x, y = (_no_finer_than(node.output, each) for each in (x, y))
    return node.apply(_TWO_INPUTS[node.record.kind], x, y)


def _is_rounded_comparison(kind: str, x: TensorInfo, y: TensorInfo) -> bool:
    """LiteRT rounds what it compares, but for an int16 order. A scale from 1 up breaks that."""
    widest = 2 if kind in ("EQUAL", "NOT_EQUAL") else 1
    return isinstance(_TWO_INPUTS[kind], layers.ComparisonDescriptor) and all(
        is_narrow(info) and info.dtype.itemsize <= widest and scale_of(info) < 1 for info in (x, y)
    )


def _in_256ths(x: Tensor) -> Tensor:
    return x.map(lambda each: scaled(centred(each, x.info) << 8, scale_of(x.info)))


def _has_binary_steps(info: TensorInfo) -> bool:
    return is_symmetric_int16(info) and math.frexp(scale_of(info))[0] == 0.5


def _no_finer_than(output: TensorInfo, x: Tensor) -> Tensor:
    return x.encoded(output) if scale_of(x.info) < scale_of(output) else x


@operator("LEAKY_RELU")
def leaky_relu(node: Node, x: Tensor, *, alpha: float = 0.0) -> Tensor:
    return node.apply(layers.ActivationDescriptor("leaky_relu", alpha), x)


@operator("GELU")
def gelu(node: Node, x: Tensor, *, approximate: bool = False) -> Tensor:
    return _curve(node, layers.ActivationDescriptor("gelu_tanh" if approximate else "gelu"), x)


@operator("ADD_N")
def add_n(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    return functools.reduce(lambda total, x: total + x, others, first)


@operator("SELECT_V2")
def select_v2(node: Node, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return condition.apply(layers.WhereDescriptor(), x.stored(), y.stored())


@operator("SELECT")
def select(node: Node, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if condition.rank == 1:  # it chooses whole slices of the first axis
        condition = condition.reshape(condition.size, *[1] * (x.rank - 1))
    return select_v2(node, condition, x, y)


@operator("CAST")
def cast(node: Node, x: Tensor) -> Tensor:
    return x.cast(node.output.dtype)


@operator("QUANTIZE")
def quantize(node: Node, x: Tensor) -> Tensor:
    if node.output.quantization is None:
        raise ModelError("its output has no scale")
    return x.apply(layers.QuantizeDescriptor(node.output.dtype, node.output.quantization))


@operator("DEQUANTIZE")
def dequantize(node: Node, x: Tensor) -> Tensor:
    if x.dtype.is_integer and x.info.quantization is None:
        raise ModelError("its input has no scale")
    return x.apply(layers.DequantizeDescriptor()) if x.info.quantization else x.decoded()
