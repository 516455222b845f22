"""Normalisations and softmax."""

from __future__ import annotations

from armpy import layers
from armpy.formats.common.arguments import require_rank
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.layers.quantized.scales import is_narrow
from armpy.network import Tensor

_SMALLEST_NORM = 1e-6


@operator("SOFTMAX")
def softmax(node: Node, x: Tensor, *, beta: float) -> Tensor:
    return node.apply(layers.SoftmaxDescriptor(beta, coarse=is_narrow(x.info)), x)


@operator("LOG_SOFTMAX")
def log_softmax(node: Node, x: Tensor) -> Tensor:
    return node.apply(layers.LogSoftmaxDescriptor(coarse=is_narrow(x.info)), x)


@operator("L2_NORMALIZATION")
def l2_normalization(node: Node, x: Tensor) -> Tensor:
    layer = layers.L2NormalizationDescriptor(_SMALLEST_NORM**2, coarse=is_narrow(x.info))
    return node.apply(layer, x)


@operator("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(
    node: Node, x: Tensor, *, radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    require_rank(x, 4)
    return node.apply(layers.NormalizationDescriptor(2 * radius + 1, alpha, beta, bias), x)
