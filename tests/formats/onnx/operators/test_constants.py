"""Constants, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper

from support.onnx_cases import case, check_node
from support.onnx_models import Stored

CASES = [
    case("Constant", 13, value_ints=[1, 2]),
    case("Constant", 13, value_float=0.5),
    case("ConstantOfShape", 9, [2, 3], value=numpy_helper.from_array(np.int64([2**62 + 1]))),
    case("ConstantOfShape", 9, []),
    case("Range", 11, np.int32(10), np.int32(1), np.int32(-4)),
    case("Range", 11, Stored(0.5), Stored(2), Stored(0.4)),
    case("EyeLike", 9, (3, 4), k=1),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
