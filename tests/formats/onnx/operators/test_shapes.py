"""Shapes, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import IMAGE, LINE, case, check_node, each

CASES = [
    *each("Shape Size Flatten", 13, LINE),
    case("Shape", 15, IMAGE, start=-3, end=9),
    case("Flatten", 13, IMAGE, axis=-1),
    case("Reshape", 13, IMAGE, [0, -1, 7]),
    case("Reshape", 14, (3, 0), [0, 5], allowzero=1),
    case("Reshape", 13, LINE, np.int64([8, 11])),
    case("Squeeze", 11, (1, 3, 1), axes=[-1]),
    case("Squeeze", 13, (1, 3, 1)),
    case("Unsqueeze", 11, LINE, axes=[4, 0]),
    case("Unsqueeze", 13, LINE, [-1, 1]),
    case("Expand", 13, (3, 1), [2, 1, 4]),
    case("Squeeze", 13, (1, 3, 1), [0, 0]),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
