"""Identity and Dropout, against ONNX Runtime."""

import pytest

from support.onnx_cases import LINE, case, check_node, each
from support.onnx_models import Stored

CASES = [
    *each("Identity Dropout", 20, LINE),
    case("Dropout", 13, LINE, Stored(0.3), outputs=2),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
