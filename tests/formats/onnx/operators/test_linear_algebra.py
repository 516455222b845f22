"""Linear algebra, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import DIVISORS, SIGNED, case, check_node
from support.onnx_models import Stored

CASES = [
    case("Gemm", 7, (5, 3), (4, 5), (4,), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Gemm", 13, (3, 5), (5, 4)),
    case("Gemm", 13, (3, 5), (5, 4), (3, 1)),
    *(case("MatMul", 13, a, b) for a in ((4,), (2, 1, 3, 4)) for b in ((4,), (4, 5), (3, 4, 2))),
    case("MatMul", 13, SIGNED, DIVISORS),
    case("Trilu", 14, (2, 3), Stored(2**63 - 1, np.int64), upper=0),
    case("Trilu", 14, (2, 3), np.int64(2**40)),
    case("Det", 20, (3, 5, 5)),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
