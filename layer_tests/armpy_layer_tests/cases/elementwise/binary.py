"""ElementwiseBinary, on real numbers and on integers."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from armpy.layers import ElementwiseBinaryDescriptor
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
#: The results for the dividends 7, -7, 7, -7 and 6, and the divisors 2, 2, -2, -2 and -3.
_SIGNED_DIVISIONS = {
    "div": [3, -3, -3, 3, -2],
    "floor_div": [3, -4, -4, 3, -2],
    "mod": [1, 1, -1, -1, 0],
    "fmod": [1, -1, 1, -1, 0],
}


def cases() -> Iterator[LayerCase]:
    yield from _arithmetic()
    yield from _integers()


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
