"""Elementwise arithmetic, comparison, logic and selection."""

from __future__ import annotations

import functools
import math

import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.operators.fourier import complex_product
from armpy.formats.tflite.registration import operator
from armpy.layers.quantized.fixed_point import scaled
from armpy.layers.quantized.scales import centred, is_narrow, is_symmetric_int16, scale_of
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo

_UNARY = (
    "ABS", "CEIL", "COS", "EXP", "FLOOR", "LOG", "LOGICAL_NOT", "NEG", "ROUND", "RSQRT", "SIGN",
    "SIN", "SQRT", "SQUARE",
)  # fmt: skip
_BINARY: dict[str, layers.Descriptor] = {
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
}


@operator(*_UNARY)
def unary(node: Node, x: Tensor) -> Tensor:
    operation = node.record.kind.lower()
    return node.apply(layers.ElementwiseUnaryDescriptor(operation, coarse=is_narrow(x.info)), x)


@operator(*_BINARY)
def binary(node: Node, x: Tensor, y: Tensor, *, pot_scale_int16: bool = False) -> Tensor:
    if x.dtype is not y.dtype:
        raise ModelError(f"its inputs {x.info} and {y.info} differ in type")
    if node.record.kind == "MUL" and x.dtype is DataType.COMPLEX64:
        return x.map(complex_product, y)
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
    return node.apply(_BINARY[node.record.kind], x, y)


def _is_rounded_comparison(kind: str, x: TensorInfo, y: TensorInfo) -> bool:
    """Whether LiteRT rounds both sides to multiples of 1/256 before it compares them.

    It does for 8-bit values, and for the equality of int16 values. With a scale of 1 or more its
    arithmetic fails, so the real values are compared.
    """
    widest = 2 if kind in ("EQUAL", "NOT_EQUAL") else 1
    return isinstance(_BINARY[kind], layers.ComparisonDescriptor) and all(
        is_narrow(info) and info.dtype.itemsize <= widest and scale_of(info) < 1 for info in (x, y)
    )


def _in_256ths(x: Tensor) -> Tensor:
    return x.map(lambda each: scaled(centred(each, x.info) << 8, scale_of(x.info)))


def _has_binary_steps(info: TensorInfo) -> bool:
    """Whether it is symmetric int16 with a scale that is a power of two."""
    return is_symmetric_int16(info) and math.frexp(scale_of(info))[0] == 0.5


def _no_finer_than(output: TensorInfo, x: Tensor) -> Tensor:
    return x.encoded(output) if scale_of(x.info) < scale_of(output) else x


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


@operator("BUCKETIZE")
def bucketize(node: Node, x: Tensor, *, boundaries: tuple[float, ...] = ()) -> Tensor:
    return (x[..., None] >= np.array(boundaries, np.float32)).cast("int32").sum(-1).cast("int32")
