"""Gathering and scattering, against LiteRT."""

import numpy as np
import pytest

from armpy import Quantization
from support.tflite_builder import Data, assert_matches_litert, options
from support.tflite_cases import BLOCK, BYTES, X, case, fixed, per_channel, sample, whole

PAIRS = np.int32([[2, 1], [0, 3], [2, 1]])
ON, OFF = np.array(3, np.float32), np.array(-1, np.float32)


CASES = [
    case("GATHER", X, whole(5, 2, low=0, high=3), options=options("Gather", axis=-2)),
    case("GATHER", X, whole(2, 5, low=0, high=4), options=options("Gather", axis=2, batch_dims=-1)),
    case("GATHER", per_channel(3, 4), np.int32([2, 0]), dtype="int8"),
    case("EMBEDDING_LOOKUP", whole(5, low=0, high=2), fixed(X), dtype="float32"),
    case("EMBEDDING_LOOKUP", whole(5, low=0, high=3), per_channel(3, 4), dtype="float32"),
    case(
        "EMBEDDING_LOOKUP",
        np.int32([2, 0]),
        fixed(np.uint8([[1, 255], [7, 9], [128, 127]]), Quantization(0.5, 0)),
        dtype="float32",
    ),
    *(case("GATHER_ND", x, PAIRS) for x in (BLOCK, BYTES)),
    case("SCATTER_ND", PAIRS, sample(3, 5), [3, 4, 5], dtype="float32"),
    case("SCATTER_ND", PAIRS, np.array([True, False, False]), [3, 4], dtype="bool"),
    case("SPARSE_TO_DENSE", PAIRS[:2], [3, 4], sample(2), OFF, dtype="float32"),
    case("SPARSE_TO_DENSE", np.int32([1, 4]), [6], ON, OFF, dtype="float32"),
    case("SEGMENT_SUM", BLOCK, [0, 0, 1]),
    *(
        case(kind, BLOCK, np.int32(ids), [4])
        for kind in (
            "UNSORTED_SEGMENT_MAX",
            "UNSORTED_SEGMENT_MIN",
            "UNSORTED_SEGMENT_PROD",
            "UNSORTED_SEGMENT_SUM",
        )
        for ids in ([2, 0, 2], [1, -1, 0])
    ),
    *(
        case(
            "ONE_HOT", PAIRS - 1, 2, ON, OFF, dtype="float32", options=options("OneHot", axis=axis)
        )
        for axis in (-1, 1)
    ),
    *(
        case("DYNAMIC_UPDATE_SLICE", BLOCK, sample(2, 4, 2), np.int32(at))
        for at in ([1, 0, 2], [-1, 2, 9])
    ),
    case("WHERE", Data(PAIRS > 1, constant=True), dtype="int64"),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)
