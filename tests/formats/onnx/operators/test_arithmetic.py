"""Arithmetic, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import (
    DIVISORS,
    FRACTIONS,
    IMAGE,
    LINE,
    SIGNED,
    SPECIAL,
    case,
    check_node,
    each,
)
from support.onnx_models import Stored

FLAGS = SIGNED > 0
HALVES = np.float16([60000, 1])


CASES = [
    *each("Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor Neg Round Sign Sin Sinh Tan", 17, LINE),
    *each("Acos Asin Atanh Log Reciprocal Sqrt", 17, FRACTIONS),
    case("Acosh", 17, FRACTIONS + 1),
    *each("Add Sub Mul Div", 7, IMAGE, (4, 1, 1)),
    *each("Add Sub Mul Div Mod Max Min BitwiseAnd BitwiseOr BitwiseXor", 18, SIGNED, DIVISORS),
    *each("Equal Less Greater LessOrEqual GreaterOrEqual", 17, SIGNED, DIVISORS),
    *each("Sum Mean Max Min", 13, LINE, LINE, LINE),
    *each("Sum Mean Max Min", 13, LINE),
    *each("And Or Xor", 7, FLAGS, FLAGS[0]),
    *each("IsNaN IsInf", 20, SPECIAL),
    case("IsInf", 20, SPECIAL, detect_negative=0),
    case("Not", 7, FLAGS),
    case("BitwiseNot", 18, SIGNED),
    case("BitShift", 11, np.uint8([200, 3]), np.uint8([1, 2]), direction="LEFT"),
    case("Mod", 13, LINE, LINE, fmod=1),
    case("Pow", 15, LINE, Stored(2)),
    case("Pow", 15, FRACTIONS, DIVISORS),
    case("Pow", 15, np.int64([3, 4099]), np.float32([4, 2])),
    case("Where", 16, FLAGS, (2, 1, 3), ()),
    case("Sum", 13, HALVES, HALVES, -HALVES),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
