"""Quantization, against LiteRT."""

import numpy as np
import pytest

import armpy
from armpy import Quantization
from support.tflite_builder import assert_matches_litert, options, single_operator
from support.tflite_cases import BLOCK, X, case, int8

CASES = [
    case("QUANTIZE", X, dtype="int8", quantization=Quantization(0.03, 5)),
    case("QUANTIZE", int8(9), dtype="uint8", quantization=Quantization(0.05, 121)),
    case("DEQUANTIZE", int8(5), dtype="float32"),
    case("DEQUANTIZE", X.astype(np.float16), dtype="float32"),
    case("FAKE_QUANT", BLOCK, options=options("FakeQuant", min=-0.7, max=1.2, num_bits=4)),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


def test_fake_quant_with_a_narrow_range():
    """LiteRT refuses it. Two bits give three levels."""
    table = options("FakeQuant", min=-1, max=1, num_bits=2, narrow_range=True)
    model = single_operator("FAKE_QUANT", np.float32([-2, -0.6, 0.4, 0.6, 2]), options=table)
    found = armpy.load(model.finish(), backends=["CpuRef"]).run(model.feeds)
    assert found["t1"].tolist() == [-1, -1, 0, 1, 1]
