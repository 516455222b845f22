"""Elementwise layers with names: unary, binary, comparison, logical, selection and cast."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import attrs

from armpy.expressions import Symbol, call
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.layers.quantized.activations import tflite_activation
from armpy.layers.quantized.arithmetic import Rule, binary_rule
from armpy.layers.quantized.division import quotient
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import TensorInfo


class UnaryOperation(enum.StrEnum):
    ABS = "abs"
    ACOS = "acos"
    ACOSH = "acosh"
    ASIN = "asin"
    ASINH = "asinh"
    ATAN = "atan"
    ATANH = "atanh"
    BITWISE_NOT = "bitwise_not"
    CEIL = "ceil"
    COS = "cos"
    COSH = "cosh"
    ERF = "erf"
    EXP = "exp"
    EXPM1 = "expm1"
    FLOOR = "floor"
    IS_FINITE = "is_finite"
    IS_INF = "is_inf"
    IS_NAN = "is_nan"
    LOG = "log"
    LOG1P = "log1p"
    LOGICAL_NOT = "logical_not"
    NEG = "neg"
    RECIPROCAL = "reciprocal"
    ROUND = "round"
    RSQRT = "rsqrt"
    SIGN = "sign"
    SIN = "sin"
    SINH = "sinh"
    SQRT = "sqrt"
    SQUARE = "square"
    TAN = "tan"
    TANH = "tanh"
    TRUNC = "trunc"


@attrs.frozen
class ElementwiseUnaryDescriptor(FormulaDescriptor):
    """A function of one tensor. `round` takes ties to even.

    `coarse` asks for LiteRT's quantised results even where they are a step or more off.
    """

    operation: UnaryOperation | str
    coarse: bool = attrs.field(default=False, kw_only=True)

    def tflite_result(self, inputs: Sequence[Tensor], output: TensorInfo) -> Tensor | None:
        return tflite_activation(self.operation, self.formula, inputs[0], output, self.coarse)

    def formula(self, *operands: Symbol) -> Symbol:
        return call(str(self.operation), *operands)


class BinaryOperation(enum.StrEnum):
    ADD = "add"
    ATAN2 = "atan2"
    BITWISE_AND = "bitwise_and"
    BITWISE_OR = "bitwise_or"
    BITWISE_XOR = "bitwise_xor"
    DIV = "div"
    FLOOR_DIV = "floor_div"
    FMOD = "fmod"
    MAX = "max"
    MIN = "min"
    MOD = "mod"
    MUL = "mul"
    POWER = "power"
    SHIFT_LEFT = "shift_left"
    SHIFT_RIGHT = "shift_right"
    SQUARED_DIFFERENCE = "squared_difference"
    SUB = "sub"


@attrs.frozen
class ElementwiseBinaryDescriptor(FormulaDescriptor):
    """Arithmetic on two broadcast tensors, in the type that `result_type` gives.

    Integer `div` truncates. `mod` takes the divisor's sign, and `fmod` the dividend's.
    """

    input_counts = (2, 2)

    operation: BinaryOperation | str

    def integer_rule(self, inputs: Infos, output: TensorInfo) -> Rule | None:
        return binary_rule(str(self.operation), self.arithmetic, inputs[0], inputs[1], output)

    def tflite_result(self, inputs: Sequence[Tensor], output: TensorInfo) -> Tensor | None:
        return quotient(inputs[0], inputs[1], output) if self.operation == "div" else None

    def formula(self, *operands: Symbol) -> Symbol:
        return call(str(self.operation), *operands)
