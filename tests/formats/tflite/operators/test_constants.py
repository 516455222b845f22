"""Constants, against LiteRT."""

import numpy as np
import pytest

import armpy
from support.tflite_builder import assert_matches_litert, single_operator
from support.tflite_cases import WHOLE, case, real

CASES = [
    case("FILL", [2, 3], real()),
    case("ZEROS_LIKE", WHOLE),
    case("RANGE", np.array(9, np.int32), -2, -3),
    case("RANGE", *(np.array(each, np.float32) for each in (0.5, 2, 0.4))),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


def test_a_range_may_span_more_than_its_type_holds():
    content = single_operator("RANGE", -(2**31), 2**31 - 1, 2**30, dtype="int32").finish()
    assert armpy.load(content, ["CpuRef"]).run()["t3"].tolist() == [-(2**31), -(2**30), 0, 2**30]
