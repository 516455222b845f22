"""Elementwise layers of several inputs: arithmetic, comparison, logic, selection, expressions."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from armpy.layers import (
    ComparisonDescriptor,
    ElementwiseBinaryDescriptor,
    ElementwiseDescriptor,
    LogicalBinaryDescriptor,
    WhereDescriptor,
)
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.formulas import each_integer
from armpy_layer_tests.operands import INTEGERS, QINT8, QINT16, QUINT8, REALS, literal, random
from armpy_layer_tests.scenarios import BROADCASTS, SHAPES, invalid

_SHAPE = (3, 67)
_ON_REALS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "atan2": np.arctan2,
    "div": operator.truediv,
    "floor_div": lambda a, b: np.floor(a / b),
    "fmod": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "mod": operator.mod,
    "mul": operator.mul,
    "power": operator.pow,
    "squared_difference": lambda a, b: (a - b) ** 2,
    "sub": operator.sub,
}
#: An integer operation, a type to try it on, the range of its second operand, and its definition.
_ON_INTEGERS: list[tuple[str, str, tuple[int, int] | None, Callable[[int, int], int]]] = [
    *(("add", kind, None, operator.add) for kind in INTEGERS),
    ("sub", "uint8", None, operator.sub),
    ("mul", "int32", None, operator.mul),
    ("mul", "uint16", None, operator.mul),
    ("max", "uint32", None, max),
    ("min", "int64", None, min),
    ("div", "uint64", (1, 1000), operator.floordiv),
    ("power", "int32", (0, 5), operator.pow),
    ("bitwise_and", "int16", None, operator.and_),
    ("bitwise_or", "uint64", None, operator.or_),
    ("bitwise_xor", "int32", None, operator.xor),
    ("shift_left", "uint8", (0, 7), operator.lshift),
    ("shift_right", "int32", (0, 31), operator.rshift),
]
#: Of 7, -7, 7, -7 and 6 by 2, 2, -2, -2 and -3.
_SIGNED_DIVISIONS = {
    "div": [3, -3, -3, 3, -2],
    "floor_div": [3, -4, -4, 3, -2],
    "mod": [1, 1, -1, -1, 0],
    "fmod": [1, -1, 1, -1, 0],
}
_COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "greater": operator.gt,
    "greater_or_equal": operator.ge,
    "less": operator.lt,
    "less_or_equal": operator.le,
}


def cases() -> Iterator[LayerCase]:
    for family in (_arithmetic, _integers, _comparisons, _logic, _selections, _expressions):
        yield from family()


def _arithmetic() -> Iterator[LayerCase]:
    binary = ElementwiseBinaryDescriptor
    for name, function in _ON_REALS.items():
        for kind in REALS if name == "sub" else ["float32"]:
            yield LayerCase(name, binary(name), [random(_SHAPE, kind)] * 2, function)
    for label, shapes in BROADCASTS.items():
        for kind in ("float32", "float16", QINT8):
            inputs = [random(shape, kind) for shape in shapes]
            yield LayerCase(f"sub-{label}", binary("sub"), inputs, operator.sub)
    for label, shape in SHAPES.items():
        for kind in REALS:
            yield LayerCase(f"sub-{label}", binary("sub"), [random(shape, kind)] * 2, operator.sub)
    x = random(_SHAPE)
    for side in (0, 1):
        yield LayerCase(f"sub-in-place-{side}", binary("sub"), [x, x], operator.sub, in_place=side)
    yield LayerCase("sub-constant", binary("sub"), [x, x.as_constant()], operator.sub)
    yield LayerCase("sub-constants", binary("sub"), [x.as_constant()] * 2, operator.sub)
    edges = [literal(v, "float32") for v in ([1, -1, 0, math.nan, 2], [0, 0, 0, 1, math.nan])]
    for name in ("div", "max", "min"):
        yield LayerCase(f"{name}-edges", binary(name), edges, _ON_REALS[name])
    inputs = [random(_SHAPE, QUINT8), random(_SHAPE, QINT8)]
    yield LayerCase("mul-requantises", binary("mul"), inputs, operator.mul, QINT16)
    inputs = [random(_SHAPE, "int32", (-9, 9)), x]
    yield LayerCase("mul-float-wins", binary("mul"), inputs, operator.mul, "float32")
    inputs = [literal([100, 1], "int8"), literal([100, 257], "int32")]
    yield LayerCase("add-left-wins", binary("add"), inputs, [-56, 2])
    yield LayerCase(
        "add-output-type", binary("add", output_type="int32"), inputs, [-56, 2], "int32"
    )
    yield invalid("do not broadcast", binary("add"), (2, 3), (4,))
    yield invalid("bool divisor", binary("div"), (2,), random((2,), "bool"))
    refusal = Refusal("but these inputs give", shape=(3,))
    yield LayerCase("invalid-output-shape", binary("add"), [x, x], refusal)
    yield LayerCase("invalid-output-type", binary("add"), [random((3,))] * 2, refusal, "int32")


def _integers() -> Iterator[LayerCase]:
    binary = ElementwiseBinaryDescriptor
    for name, kind, within, function in _ON_INTEGERS:
        inputs = [random(_SHAPE, kind), random(_SHAPE, kind, within)]
        yield LayerCase(name, binary(name), inputs, each_integer(function))
    inputs = [literal([7, -7, 7, -7, 6], "int32"), literal([2, 2, -2, -2, -3], "int32")]
    by_zero = [literal([5, -5, 0], "int32"), literal([0, 0, 0], "int32")]
    for name, expected in _SIGNED_DIVISIONS.items():
        yield LayerCase(f"{name}-signs", binary(name), inputs, expected)
        yield LayerCase(f"{name}-by-zero", binary(name), by_zero, [0, 0, 0])
    inputs = [literal([2, 1, -1, -1], "int32"), literal([-1, -5, -3, -2], "int32")]
    yield LayerCase("power-negative", binary("power"), inputs, [0, 1, -1, 1])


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


def _expressions() -> Iterator[LayerCase]:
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
