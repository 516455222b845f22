"""Normalization, against LiteRT."""

import pytest

from armpy import Quantization
from support.tflite_builder import assert_matches_litert, options, single_operator
from support.tflite_cases import FLAGS, IMAGE, X, case, int8

CASES = [
    case("LOG_SOFTMAX", X),
    case("SOFTMAX", X, options=options("Softmax", beta=0.7)),
    case("L2_NORMALIZATION", X * FLAGS[..., :1]),
]


QUANTISED = [
    case("L2_NORMALIZATION", int8(3, 9), quantization=Quantization(1 / 128, 0)),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


@pytest.mark.parametrize("model", QUANTISED)
def test_a_quantised_result_is_within_a_step_of_litert(model):
    assert_matches_litert(model, steps=1)


def test_local_response_normalization_has_a_symmetric_window():
    """LiteRT's reference kernel drops the window's last channel; its default one does not."""
    table = options("LocalResponseNormalization", radius=1, bias=2, alpha=0.3, beta=0.75)
    model = single_operator("LOCAL_RESPONSE_NORMALIZATION", IMAGE, options=table)
    assert_matches_litert(model, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
