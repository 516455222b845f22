"""Elementwise arithmetic, comparison, logic and selection."""

from __future__ import annotations

import functools
from typing import Literal

from armpy import layers
from armpy.formats.onnx.registration import operator, operator_family
from armpy.network import Tensor


def unary(operation: str, x: Tensor) -> Tensor:
    return x.apply(layers.ElementwiseUnaryDescriptor(operation, output_type=x.dtype))


def binary(operation: str, first: Tensor, *others: Tensor) -> Tensor:
    descriptor = layers.ElementwiseBinaryDescriptor(operation)
    return functools.reduce(lambda total, each: total.apply(descriptor, each), others, first)


def comparison(operation: str, a: Tensor, b: Tensor) -> Tensor:
    return a.apply(layers.ComparisonDescriptor(operation), b)


def logical(operation: str, a: Tensor, b: Tensor) -> Tensor:
    return a.apply(layers.LogicalBinaryDescriptor(operation), b)


_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg "
    "Reciprocal Round Sign Sin Sinh Sqrt Tan"
)
operator_family(unary, **{name: name.lower() for name in _SAME_NAME.split()})
operator_family(unary, BitwiseNot="bitwise_not", Not="logical_not")
operator_family(binary, Add="add", Sub="sub", Mul="mul", Div="div", Max="max", Min="min")
operator_family(binary, BitwiseAnd="bitwise_and", BitwiseOr="bitwise_or", BitwiseXor="bitwise_xor")
operator_family(comparison, Equal="equal", Greater="greater", Less="less")
operator_family(comparison, GreaterOrEqual="greater_or_equal", LessOrEqual="less_or_equal")
operator_family(logical, And="and", Or="or", Xor="xor")


@operator("Sum")
def sum_(*inputs: Tensor) -> Tensor:
    return binary("add", *(each.decoded() for each in inputs)).cast(inputs[0].dtype)


@operator("Mean")
def mean(*inputs: Tensor) -> Tensor:
    return (sum_(*(each.decoded() for each in inputs)) / len(inputs)).cast(inputs[0].dtype)


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    return binary("fmod" if fmod else "mod", a, b)


@operator("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return binary(f"shift_{direction.lower()}", x, count)


@operator("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    if exponent.constant and exponent.size == 1 and exponent.rank <= base.rank:
        number = exponent.value.item()
        if number in (2, 3):
            return (base.decoded() ** int(number)).cast(base.dtype)
    # In float32, an integer's power can come out just under the true value, and be truncated.
    wide = base.dtype.is_integer and exponent.dtype.is_float
    return binary("power", base.cast("float64") if wide else base.decoded(), exponent).cast(
        base.dtype
    )


@operator("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return x.apply(layers.ElementwiseUnaryDescriptor("is_nan"))


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    low, high = x.dtype.limits
    return x.map(lambda v: (v == low) & bool(detect_negative) | (v == high) & bool(detect_positive))


@operator("Where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return condition.apply(layers.WhereDescriptor(), x, y)
