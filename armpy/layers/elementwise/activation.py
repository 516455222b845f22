"""Activation functions."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import attrs

from armpy.expressions import Symbol, call
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.layers.quantized.activations import tflite_activation
from armpy.layers.quantized.arithmetic import Rule, clamp_rule, leaky_rule
from armpy.layers.quantized.scales import scale_of
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.network.primitives.arithmetic import Arithmetic
from armpy.tensor import DataType, TensorInfo


class ActivationFunction(enum.StrEnum):
    """With Arm NN's parameters `a` and `b`; their defaults are in brackets."""

    ABS = "abs"
    BOUNDED_RELU = "bounded_relu"  # min(a [6], max(b [0], x))
    ELU = "elu"  # x above 0, else a [1] * (exp(x) - 1)
    GELU = "gelu"
    GELU_TANH = "gelu_tanh"
    HARD_SIGMOID = "hard_sigmoid"  # a [1/6] * x + b [1/2], kept within 0 and 1
    HARD_SWISH = "hard_swish"
    LEAKY_RELU = "leaky_relu"  # x above 0, else a [0.01] * x
    LINEAR = "linear"  # a [1] * x + b [0]
    RELU = "relu"
    SIGMOID = "sigmoid"
    SOFT_RELU = "soft_relu"  # log(1 + exp(x))
    SOFT_SIGN = "soft_sign"  # x / (1 + abs(x))
    SQRT = "sqrt"
    SQUARE = "square"
    TANH = "tanh"  # a [1] * tanh(b [1] * x)
    THRESHOLDED_RELU = "thresholded_relu"  # x above a [1], else 0


def _gelu_tanh(x: Symbol) -> Symbol:
    """As a sigmoid: in 1 + tanh, a driver's tanh that stops short of -1 would leave a residue."""
    return x / (1 + call("exp", -math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


def _tanh(x: Symbol, a: float = 1.0, b: float = 1.0) -> Symbol:
    return call("tanh", x) if a == b == 1 else a * call("tanh", b * x)


_FORMULAS: dict[str, Any] = {
    "abs": lambda x: abs(x),
    "bounded_relu": lambda x, a=6.0, b=0.0: call("clip", x, b, a),
    "elu": lambda x, a=1.0: call("where", x > 0, x, a * call("expm1", x)),
    "gelu": lambda x: 0.5 * x * (1 + call("erf", x * math.sqrt(0.5))),
    "gelu_tanh": _gelu_tanh,
    "hard_sigmoid": lambda x, a=1 / 6, b=0.5: call("clip", a * x + b, 0, 1),
    "hard_swish": lambda x: x * call("clip", x * (1 / 6) + 0.5, 0, 1),
    "leaky_relu": lambda x, a=0.01: call("where", x < 0, a * x, x),
    "linear": lambda x, a=1.0, b=0.0: a * x + b,
    "relu": lambda x: call("max", x, 0),
    "sigmoid": lambda x: 1 / (1 + call("exp", -x)),
    "soft_relu": lambda x: call("max", x, 0) + call("log1p", call("exp", -abs(x))),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "sqrt": lambda x: call("sqrt", x),
    "square": lambda x: x * x,
    "tanh": _tanh,
    "thresholded_relu": lambda x, a=1.0: call("where", x > a, x, 0),
}
_DEFINED_ON_INTEGERS = ("abs", "relu", "square")


@attrs.frozen
class ActivationDescriptor(FormulaDescriptor):
    """Applies an activation function. A parameter that the function lacks is ignored.

    `coarse` asks for LiteRT's quantised results even where they are a step or more off.
    """

    function: ActivationFunction | str
    a: float | None = None
    b: float | None = None
    coarse: bool = attrs.field(default=False, kw_only=True)

    def _parameters(self) -> list[float]:
        given = zip((self.a, self.b), _FORMULAS[self.function].__defaults__ or (), strict=False)
        return [default if each is None else each for each, default in given]

    def formula(self, *operands: Symbol) -> Symbol:
        return _FORMULAS[self.function](*operands, *self._parameters())

    def integer_rule(self, inputs: Infos, output: TensorInfo) -> Rule | None:
        if self.arithmetic != Arithmetic.TFLITE or any(map(math.isnan, self._parameters())):
            return None
        if self.function == "leaky_relu":
            return leaky_rule(inputs[0], output, *self._parameters())
        if self.function in ("relu", "bounded_relu"):
            high, low = self._parameters() or (math.inf, 0)
            return clamp_rule(inputs[0], output, low, high)
        return None

    def tflite_result(self, inputs: Sequence[Tensor], output: TensorInfo) -> Tensor | None:
        if any(each != 1 for each in self._parameters()):  # LiteRT's ELU and tanh have none
            return None
        return tflite_activation(self.function, self.formula, inputs[0], output, self.coarse)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        if self.function not in _DEFINED_ON_INTEGERS:
            self.require_real(*inputs)
        return super().infer(inputs)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        if not inputs[0].dtype.is_half:
            return super().expand(inputs, outputs)
        dtype = outputs[0].dtype
        return [inputs[0].map(lambda x: self.formula(x.cast(DataType.FLOAT32)).cast(dtype))]


@attrs.frozen
class PreluDescriptor(FormulaDescriptor):
    """Scales the first input's negative values by the second, which broadcasts against it."""

    input_counts = (2, 2)

    def integer_rule(self, inputs: Infos, output: TensorInfo) -> Rule | None:
        if self.arithmetic != Arithmetic.TFLITE or inputs[1].dtype.itemsize > 1:
            return None
        return leaky_rule(inputs[0], output, scale_of(inputs[1]))

    def formula(self, *operands: Symbol) -> Symbol:
        x, slope = operands
        return call("where", x < 0, x * slope, x)
