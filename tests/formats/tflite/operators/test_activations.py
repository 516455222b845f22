"""Activations, against LiteRT."""

import pytest

from armpy import Quantization
from support.tflite_builder import assert_matches_litert, options
from support.tflite_cases import ROW, X, case, int8

CLAMPS = ["RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"]


CASES = [
    *(case(kind, X) for kind in ["ELU", "HARD_SWISH", "LOGISTIC", "TANH", *CLAMPS]),
    case("PRELU", X, ROW),
    case("LEAKY_RELU", X, options=options("LeakyRelu", alpha=1.5)),
    *(case("GELU", X, options=options("Gelu", approximate=each)) for each in (False, True)),
]


QUANTISED = [
    case("LOGISTIC", int8(40), quantization=Quantization(1 / 256, -128)),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


@pytest.mark.parametrize("model", QUANTISED)
def test_a_quantised_result_is_within_a_step_of_litert(model):
    assert_matches_litert(model, steps=1)
