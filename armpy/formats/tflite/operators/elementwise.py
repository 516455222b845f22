"""Operators that work element by element."""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.expressions import Symbol, call
from armpy.formats.tflite.operators import int8_curves, int16_curves
from armpy.formats.tflite.operators.node import Node
from armpy.formats.tflite.operators.quotients import quotient
from armpy.formats.tflite.operators.table import operator
from armpy.layers.arithmetic import FormulaDescriptor
from armpy.layers.fixed_point import (
    centred,
    is_narrow,
    saturated,
    scale_of,
    scale_ratio,
    scaled,
    zero_of,
)
from armpy.layers.integer_formulas import by_rule, rescaled
from armpy.layers.lookup_tables import looked_up
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo

_UNARY = ("ABS", "CEIL", "COS", "EXP", "FLOOR", "LOG", "LOGICAL_NOT", "NEG", "ROUND", "RSQRT")
_ONE_INPUT: dict[str, FormulaDescriptor] = {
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


def _curve(node: Node, layer: FormulaDescriptor, x: Tensor) -> Tensor:
    """A quantised curve is rounded as LiteRT's kernel rounds it."""
    kind, output = node.record.kind, node.output
    if kind == "ABS" and is_narrow(x.info, output):
        return by_rule(lambda steps: scaled(abs(steps), scale_ratio(x.info, output)), [x], output)
    if kind == "SQRT" and is_narrow(x.info, output):
        return _truncated_root(x, output)
    if int8_curves.has_8_bits(x.info, output):
        if kind in ("ELU", "EXP", "GELU", "LOG"):
            return int8_curves.sampled(layer.formula, x, output)
        if kind == "HARD_SWISH":
            return int8_curves.hard_swish(x, output)
        if kind == "RSQRT":
            return int8_curves.rsqrt(x, output)
    if int16_curves.is_symmetric_int16(x.info, output):
        if kind in ("EXP", "GELU", "LOG", "RSQRT"):
            return int16_curves.interpolated(layer.formula, x, output)
        if kind == "LOGISTIC" and scale_of(output) == 2**-15:
            return int16_curves.logistic(x)
        if kind == "TANH" and scale_of(output) == 2**-15:
            return int16_curves.tanh(x)
    return node.apply(layer, x)


def _truncated_root(x: Tensor, output: TensorInfo) -> Tensor:
    def root(stored: Symbol) -> Symbol:
        real = call("sqrt", centred(stored, x.info) * scale_of(x.info))
        return saturated(call("trunc", real / scale_of(output)), output)

    return looked_up(root, [x])


@operator(*_TWO_INPUTS)
def binary(node: Node, x: Tensor, y: Tensor, *, pot_scale_int16: bool = False) -> Tensor:
    slopes_of_8_bits = node.record.kind == "PRELU" and y.dtype is DataType.INT8
    if x.dtype is not y.dtype and not (slopes_of_8_bits and x.dtype is DataType.INT16):
        raise ModelError(f"its inputs {x.info} and {y.info} differ in type")
    if node.record.kind in ("MAXIMUM", "MINIMUM"):
        x, y = x.stored(), y.stored()  # LiteRT takes their scales to be the output's
    if node.record.kind == "DIV" and is_narrow(x.info, y.info, node.output):
        return quotient(x, y, node.output)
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
    return int16_curves.is_symmetric_int16(info) and math.frexp(scale_of(info))[0] == 0.5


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
    if _rescales_int32(x.info, node.output):
        return rescaled(x, node.output)
    return x.apply(layers.QuantizeDescriptor(node.output.dtype, node.output.quantization))


def _rescales_int32(x: TensorInfo, output: TensorInfo) -> bool:
    """Whether one side is int32, and LiteRT's multiplier and shift cannot overflow."""
    wide, other = (x, output) if x.dtype is DataType.INT32 else (output, x)
    if not (wide.dtype is DataType.INT32 and wide.quantization and is_narrow(other)):
        return False
    return not wide.is_per_axis and not zero_of(wide) and scale_ratio(x, output) < 2**15


@operator("DEQUANTIZE")
def dequantize(node: Node, x: Tensor) -> Tensor:
    if x.dtype.is_integer and x.info.quantization is None:
        raise ModelError("its input has no scale")
    return x.apply(layers.DequantizeDescriptor()) if x.info.quantization else x.decoded()
