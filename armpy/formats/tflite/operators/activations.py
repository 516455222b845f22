"""Activation functions."""

from __future__ import annotations

import attrs

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.layers.quantized.scales import is_narrow
from armpy.network import Tensor
from armpy.tensor import DataType

_ACTIVATIONS = {
    "ELU": layers.ActivationDescriptor("elu"),
    "HARD_SWISH": layers.ActivationDescriptor("hard_swish"),
    "LOGISTIC": layers.ActivationDescriptor("sigmoid"),
    "RELU": layers.ActivationDescriptor("relu"),
    "RELU6": layers.ActivationDescriptor("bounded_relu", 6, 0),
    "RELU_0_TO_1": layers.ActivationDescriptor("bounded_relu", 1, 0),
    "RELU_N1_TO_1": layers.ActivationDescriptor("bounded_relu", 1, -1),
    "TANH": layers.ActivationDescriptor("tanh"),
}


@operator(*_ACTIVATIONS)
def activation(node: Node, x: Tensor) -> Tensor:
    return node.apply(attrs.evolve(_ACTIVATIONS[node.record.kind], coarse=is_narrow(x.info)), x)


@operator("LEAKY_RELU")
def leaky_relu(node: Node, x: Tensor, *, alpha: float = 0.0) -> Tensor:
    return node.apply(layers.ActivationDescriptor("leaky_relu", alpha), x)


@operator("PRELU")
def prelu(node: Node, x: Tensor, slopes: Tensor) -> Tensor:
    """The slopes have the input's type, but those of an int16 input may also be int8."""
    if x.dtype is not slopes.dtype and (x.dtype, slopes.dtype) != (DataType.INT16, DataType.INT8):
        raise ModelError(f"its inputs {x.info} and {slopes.info} differ in type")
    return node.apply(layers.PreluDescriptor(), x, slopes)


@operator("GELU")
def gelu(node: Node, x: Tensor, *, approximate: bool = False) -> Tensor:
    function = "gelu_tanh" if approximate else "gelu"
    return node.apply(layers.ActivationDescriptor(function, coarse=is_narrow(x.info)), x)
