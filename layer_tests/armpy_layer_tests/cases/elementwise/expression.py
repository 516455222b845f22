"""Elementwise, the layer that applies any expression."""

from collections.abc import Iterator

import numpy as np

from armpy.layers import ElementwiseDescriptor
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import literal, random
from armpy_layer_tests.scenarios import SHAPES, invalid


def cases() -> Iterator[LayerCase]:
    layer = ElementwiseDescriptor(lambda a, b, c: np.where(a > b, np.tanh(a) * c, b - 1))
    for label, shape in SHAPES.items():
        yield LayerCase(
            f"three-inputs-{label}",
            layer,
            [random(shape)] * 3,
            lambda a, b, c: np.where(a > b, np.tanh(a) * c, b - 1),
        )
    indexed = ElementwiseDescriptor(lambda x, index: x + index, shape=(2, 3))
    yield LayerCase(
        "index", indexed, [literal([10, 20, 30], "int32")], [[10, 21, 32], [13, 24, 35]]
    )
    counting = ElementwiseDescriptor(lambda index: index * 2, (3, 23), "int16")
    yield LayerCase("no-inputs", counting, [], np.arange(0, 138, 2).reshape(3, 23), "int16")
    bits = ElementwiseDescriptor(lambda x: x.bitcast("uint32"))
    yield LayerCase("bitcast", bits, [literal([1, -2], "float32")], [127 << 23, 3 << 30], "uint32")
    yield invalid("takes 3 inputs", layer, (2,))
