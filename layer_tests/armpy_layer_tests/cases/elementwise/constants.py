"""Fill and Constant, and Pad's value, which must keep every bit as Fill's does."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import TensorInfo, layers
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import ALL_TYPES, ElementType, literal
from armpy_layer_tests.scenarios import SHAPES


def cases() -> Iterator[LayerCase]:
    fill, constant = layers.FillDescriptor, layers.ConstantDescriptor
    for kind in map(ElementType.of, ALL_TYPES):
        layer = fill((3, 19), 3, kind.dtype, kind.quantization)
        yield LayerCase("value", layer, [], np.full((3, 19), 3), kind, exact=True)
        stored = kind.encode(np.arange(6).reshape(2, 3) % 4)
        yield LayerCase(
            "values",
            constant.of(stored, kind.quantization),
            [],
            kind.decode(stored),
            kind,
            exact=True,
        )
    for name, shape in SHAPES.items():
        case, threes = partial(LayerCase, name, exact=True), np.full(shape, 3, np.float32)
        yield case(fill(shape, 3), [], threes, "float32")
        yield case(constant.of(threes), [], threes, "float32")
    for dtype, value in (("int64", -(2**62) - 1), ("uint64", 2**64 - 3), ("float64", 0.1)):
        case = partial(LayerCase, "every-bit", exact=True)
        yield case(fill((19,), value, dtype), [], np.full(19, value, dtype), dtype)
        pad = layers.PadDescriptor(((19, 0),), value=value)
        yield case(pad, [literal([7], dtype)], np.array([value] * 19 + [7], dtype))
    for words, wrong in (
        ("is negative", partial(fill, (-1,))),
        ("takes 8 bytes", partial(constant, TensorInfo((2,), "float32"), b"abc")),
    ):
        yield LayerCase("invalid", wrong, [], Refusal(words, shape=(2,)), "float32")
