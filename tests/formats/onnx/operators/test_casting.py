"""Casting, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from support.onnx_cases import FRACTIONS, LINE, SPECIAL, case, check_node

CASES = [
    case("Cast", 13, FRACTIONS * -10, to=TensorProto.INT8),
    case("Cast", 13, SPECIAL, to=TensorProto.BOOL),
    case("CastLike", 15, LINE, np.float16([0])),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
