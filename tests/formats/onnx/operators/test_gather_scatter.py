"""Gathering and scattering, against ONNX Runtime."""

import pytest

from support.onnx_cases import LINE, SIGNED, case, check_node

CASES = [
    case("Gather", 13, LINE, [-1], axis=1),
    case("Gather", 13, LINE, SIGNED, axis=2),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
