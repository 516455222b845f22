"""Quantize and Dequantize."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import Descriptor, Quantization, layers
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import (
    FLOATS,
    QINT8,
    QUANTIZED,
    QUINT8,
    ElementType,
    literal,
    random,
)
from armpy_layer_tests.scenarios import SHAPES, invalid

_PER_AXIS = ElementType("int8", Quantization((0.03, 0.05, 0.04), (5, -9, 0), 1))


def _quantize(kind: ElementType, ties_to_even: bool = False) -> Descriptor:
    assert kind.quantization
    return layers.QuantizeDescriptor(kind.dtype, kind.quantization, ties_to_even)


def cases() -> Iterator[LayerCase]:
    dequantize, shape = layers.DequantizeDescriptor, (5, 3, 19)
    for kind in (*QUANTIZED, _PER_AXIS):
        case = partial(LayerCase, "per-axis" if kind is _PER_AXIS else "per-tensor")
        yield case(_quantize(kind), [random(shape, within=(-7, 7))], np.asarray, kind)
        yield case(dequantize(), [random(shape, kind)], np.asarray, "float32")
        yield case(_quantize(QINT8), [random(shape, kind)], np.asarray, QINT8)
    for dtype in FLOATS[1:]:
        yield LayerCase("types", _quantize(QINT8), [random(shape, dtype)], np.asarray, QINT8)
        # A power of two as the scale makes the float32 product exact.
        x = random(shape, ElementType("int8", Quantization(0.5, 3)))
        yield LayerCase("types", dequantize(dtype), [x], np.asarray, dtype, exact=True)
    for name, each in SHAPES.items():
        yield LayerCase(name, _quantize(QUINT8), [random(each)], np.asarray, QUINT8)
        yield LayerCase(name, dequantize(), [random(each, QUINT8)], np.asarray, "float32")
    halves = ElementType("int8", Quantization(0.5, 3))
    ties = literal([-1.25, -0.75, -0.25, 0.25, 0.75, 1.25, np.inf, -1e9], "float32")
    for name, even, expected in (
        ("ties-away", False, [-1.5, -1, -0.5, 0.5, 1, 1.5, 62, -65.5]),
        ("ties-to-even", True, [-1, -1, 0, 0, 1, 1, 62, -65.5]),
    ):
        yield LayerCase(name, _quantize(halves, even), [ties], expected, halves, exact=True)
    yield invalid("floats or quantised", _quantize(QINT8), random((2,), "int32"))
    yield invalid(
        "are integers", partial(layers.QuantizeDescriptor, "float32", Quantization(1)), (2,)
    )
    yield invalid("is not quantised", dequantize(), (2,))
    yield invalid("are floats", partial(dequantize, "int32"), random((2,), QINT8))
