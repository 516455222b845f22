"""Comparison, LogicalBinary and Where."""

import math
import operator
from collections.abc import Iterator

import numpy as np

from armpy.layers import ComparisonDescriptor, LogicalBinaryDescriptor, WhereDescriptor
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QINT8, QUINT8, literal, random
from armpy_layer_tests.scenarios import BROADCASTS, invalid

_SHAPE = (3, 67)
_COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "greater": operator.gt,
    "greater_or_equal": operator.ge,
    "less": operator.lt,
    "less_or_equal": operator.le,
}


def cases() -> Iterator[LayerCase]:
    yield from _comparisons()
    yield from _logic()
    yield from _selections()


def _comparisons() -> Iterator[LayerCase]:
    values = np.array([-math.inf, -1, -0.0, 0, 1, math.inf, math.nan], np.float32)
    pairs = [np.repeat(values, 7), np.tile(values, 7)]
    for name, function in _COMPARISONS.items():
        yield LayerCase(name, ComparisonDescriptor(name), pairs, function, "bool")
    less = ComparisonDescriptor("less")
    for kind in ("bool", "int8", "uint32", "float16", QUINT8):
        yield LayerCase("less", less, [random(_SHAPE, kind)] * 2, operator.lt, "bool")
    close = [literal([2**60, 2**60 + 1], "int64"), literal([2**60 + 1, 2**60], "int64")]
    yield LayerCase("less-beyond-floats", less, close, [1, 0], "bool")
    for label, shapes in BROADCASTS.items():
        yield LayerCase(f"less-{label}", less, list(map(random, shapes)), operator.lt, "bool")


def _logic() -> Iterator[LayerCase]:
    raw = [literal([0, 0, 2, 128, 255], "bool"), literal([0, 7, 0, 1, 255], "bool")]
    tables = {"and": [0, 0, 0, 1, 1], "or": [0, 1, 1, 1, 1], "xor": [0, 1, 1, 0, 0]}
    for name, expected in tables.items():
        yield LayerCase(f"{name}-bytes", LogicalBinaryDescriptor(name), raw, expected)
    conjunction = LogicalBinaryDescriptor("and")
    for label, shapes in BROADCASTS.items():
        inputs = [random(shape, "bool") for shape in shapes]
        yield LayerCase(f"and-{label}", conjunction, inputs, operator.and_)
    yield invalid("takes Boolean tensors", conjunction, (2,), (2,))


def _selections() -> Iterator[LayerCase]:
    where = WhereDescriptor()
    for kind in ("bool", "int64", "float16", "float32", QINT8):
        inputs = [random(_SHAPE, "bool"), random(_SHAPE, kind), random(_SHAPE, kind)]
        yield LayerCase("same-shape", where, inputs, np.where, kind, exact=True)
    inputs = [random((5, 1), "bool"), random((2, 1, 17)), random(())]
    yield LayerCase("broadcast", where, inputs, np.where, "float32", exact=True)
    yield invalid("takes 3 inputs", where, (2,), (2,))
