"""Arithmetic, against LiteRT."""

import numpy as np
import pytest

from armpy import Quantization
from support.tflite_builder import assert_matches_litert, options
from support.tflite_cases import (
    BLOCK,
    FLAGS,
    POSITIVE,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    ROW,
    WHOLE,
    X,
    case,
    int8,
    real,
)

DIVISORS = np.array([3, -2, 5, -4], np.int32)
COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
ARITHMETIC = ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD"]


CASES = [
    *(
        case(kind, X)
        for kind in ["COS", "SIN", "EXP", "SQUARE", "ABS", "CEIL", "FLOOR", "NEG", "SIGN"]
    ),
    *(case(kind, POSITIVE) for kind in ["LOG", "SQRT", "RSQRT"]),
    *(case(kind, X, ROW) for kind in [*ARITHMETIC, "SQUARED_DIFFERENCE"]),
    *(case(kind, WHOLE, DIVISORS) for kind in ARITHMETIC),
    *(case(kind, WHOLE, DIVISORS, dtype="bool") for kind in COMPARISONS),
    *(case(kind, FLAGS, ROW > 0) for kind in ["LOGICAL_AND", "LOGICAL_OR"]),
    *(
        case("ADD", X, ROW, options=options("Add", fused_activation_function=activation))
        for activation in (RELU, RELU_N1_TO_1, RELU6)
    ),
    case("MUL", WHOLE, DIVISORS, options=options("Mul", fused_activation_function=RELU6)),
    case("ROUND", np.arange(-3, 3, 0.25, np.float32)),
    case("LOGICAL_NOT", FLAGS),
    case("POW", POSITIVE, ROW),
    case("ATAN2", X, real(2, 3, 4)),
    case("BITWISE_XOR", WHOLE, DIVISORS),
    case("RIGHT_SHIFT", WHOLE * 50, np.abs(DIVISORS)),
    case("RIGHT_SHIFT", np.int32([-9, 9, 9]), np.int32([40, 32, -1])),
    case("RIGHT_SHIFT", np.uint8([200, 200]), np.uint8([8, 200])),
    case("ADD_N", X, POSITIVE, X),
    case("SELECT", FLAGS, X, POSITIVE * 2, dtype="float32"),
    case("SELECT", np.array([True, False]), X, POSITIVE, dtype="float32"),
    case("SELECT_V2", ROW > 0, X, real(3, 1), dtype="float32"),
    case("BUCKETIZE", BLOCK, dtype="int32", options=options("Bucketize", boundaries=[-1, 0, 0.5])),
]


QUANTISED = [
    case(
        "ADD",
        int8(40),
        int8(40, scale=0.02, seed=1),
        options=options("Add", fused_activation_function=RELU),
        quantization=Quantization(0.07, 9),
    ),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


@pytest.mark.parametrize("model", QUANTISED)
def test_a_quantised_result_is_within_a_step_of_litert(model):
    assert_matches_litert(model, steps=1)
