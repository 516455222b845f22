"""Einsum, against ONNX Runtime."""

import pytest

from support.onnx_cases import case, check_node

CASES = [
    case("Einsum", 20, (2, 3, 4), (4, 5), (2, 5), equation="abc,cd,ad->ba"),
    case("Einsum", 20, (2, 1, 3, 4), (1, 5, 4, 2), equation="...ij,...jk"),
    case("Einsum", 20, (3, 2, 3), (4,), equation="iji,k"),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
