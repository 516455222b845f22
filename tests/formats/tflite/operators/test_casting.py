"""Casting, against LiteRT."""

import pytest

from support.tflite_builder import assert_matches_litert
from support.tflite_cases import BLOCK, X, case, int8, sample

CASES = [
    *(case("CAST", X, dtype=dtype) for dtype in ("int32", "int64", "bool")),
    case("CAST", int8(5), dtype="float32"),
    *(case("BITCAST", BLOCK, dtype=dtype) for dtype in ("int32", "uint8")),
    case("BITCAST", sample(3, 2, dtype="int16").values, dtype="uint32"),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)
