"""Shapes, against LiteRT."""

import numpy as np
import pytest

from support.tflite_builder import assert_matches_litert, options
from support.tflite_cases import X, case, int8, real

CASES = [
    case("RESHAPE", X, [4, -1]),
    *(
        case("RESHAPE", np.zeros(old, np.float32), new)
        for old in [(0, 3), (2, 0, 6)]
        for new in ([0, -1], [-1, 0], [0, 2, -1], [-1, 3], [0, 5])
    ),
    case("RESHAPE", np.zeros((0, 3), np.float32), options=options("Reshape", new_shape=[0, -1])),
    case("RESHAPE", X, np.array([6, 4], np.int32)),
    case("RESHAPE", X, options=options("Reshape", new_shape=[-1, 2])),
    case("RESHAPE", real(1, 1), options=options("Reshape", new_shape=[0])),
    case("SQUEEZE", real(1, 3, 1)),
    case("SQUEEZE", real(1, 3, 1), options=options("Squeeze", squeeze_dims=[-1])),
    case("EXPAND_DIMS", X, -1),
    case("SHAPE", X, dtype="int32", options=options("Shape", out_type=2)),
    case("RANK", X, dtype="int32"),
    case("BROADCAST_ARGS", np.array([2, 1, 4], np.int32), [3, 1]),
    case("BROADCAST_TO", int8(3, 1), [2, 3, 4]),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)
