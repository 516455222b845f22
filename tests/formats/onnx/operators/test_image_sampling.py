"""Image sampling, against ONNX Runtime."""

import itertools

import pytest

from support.onnx_cases import case, check_node

FEATURE_MAP = (2, 4, 5, 6)


CASES = [
    *(case("AffineGrid", 20, (1, 2, 3), [1, 1, 2, 3], align_corners=a) for a in (0, 1)),
    case("AffineGrid", 20, (1, 3, 4), [1, 2, 1, 4, 3]),
    *(
        case("GridSample", 20, FEATURE_MAP, (2, 7, 3, 2), mode=m, padding_mode=p, align_corners=a)
        for m, p, a in itertools.product(
            ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1]
        )
    ),
    case("GridSample", 20, (*FEATURE_MAP, 3), (2, 2, 3, 4, 3)),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
