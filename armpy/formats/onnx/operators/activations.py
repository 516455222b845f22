"""Activation functions."""

from __future__ import annotations

from typing import Literal

import numpy as np

from armpy.expressions import call
from armpy.formats.onnx.operators.arguments import require, scalar, single
from armpy.formats.onnx.table import operator, operator_family
from armpy.layers import ActivationDescriptor, PreluDescriptor
from armpy.network import Tensor

_FLOAT_MAX = float(np.finfo(np.float32).max)


def activation(function: str, x: Tensor) -> Tensor:
    return x.apply(ActivationDescriptor(function))


operator_family(
    activation,
    HardSwish="hard_swish",
    Relu="relu",
    Sigmoid="sigmoid",
    Softplus="soft_relu",
    Tanh="tanh",
)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x.apply(ActivationDescriptor("elu", alpha))


@operator("Selu", since=6)
def selu(
    x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Tensor:
    return (elu(x.decoded(), alpha=alpha) * gamma).cast(x.dtype)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    curved = x.decoded().map(lambda v: call("where", v > 0, v, alpha * call("expm1", v / alpha)))
    return curved.cast(x.dtype)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return activation("gelu_tanh" if approximate == "tanh" else "gelu", x)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return x.apply(ActivationDescriptor("hard_sigmoid", alpha, beta))


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return x.apply(ActivationDescriptor("leaky_relu", alpha))


@operator("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    result = x.apply(PreluDescriptor(), slope)
    require(result.shape == x.shape, f"slope {slope.info} does not broadcast to {x.info}")
    return result


@operator("Clip", since=6)
def clip_6(x: Tensor, *, min: float = -_FLOAT_MAX, max: float = _FLOAT_MAX) -> Tensor:
    return x.map(lambda value: call("clip", value, min, max))


@operator("Clip", since=11)
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    bounds = [each for each in (low, high) if each is not None]
    if all(each.constant for each in bounds):
        numbers = [None if each is None else scalar(each) for each in (low, high)]
        return x.map(lambda value: call("clip", value, *numbers))
    x = x if low is None else x.map(np.maximum, single(low))
    return x if high is None else x.map(np.minimum, single(high))
