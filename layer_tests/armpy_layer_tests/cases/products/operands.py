"""The weights and biases that the cases of products share."""

import math

import numpy as np

from armpy import Quantization
from armpy.tensor import Shape
from armpy_layer_tests.operands import QINT8, QINT16, ElementType, Operand, TypeLike, random


def random_weights(shape: Shape, depth: int, kind: TypeLike = "float32") -> Operand:
    """Constant weights, scaled so that sums of `depth` products are of the order of 1."""
    reach = 1 / math.sqrt(max(depth, 1))
    return random(shape, kind, (-reach, reach)).as_constant()


def typed_inputs(
    kind: TypeLike, x: Shape, weights: Shape, depth: int, filters: int
) -> list[Operand]:
    """An input, weights and a bias, typed as a model would have them."""
    element = bias_kind = ElementType.of(kind)
    weights_kind = QINT8 if element == QINT16 else element
    if element.quantization and weights_kind.quantization:
        scale = np.multiply(element.quantization.scale, weights_kind.quantization.scale)
        bias_kind = ElementType("int32", Quantization(scale))
    bias = random((filters,), bias_kind, (-1, 1)).as_constant()
    return [random(x, kind), random_weights(weights, depth, weights_kind), bias]
