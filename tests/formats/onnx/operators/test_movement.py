"""Movement, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.onnx_cases import LINE, MATRIX, SIGNED, TOKENS, case, check_graph, check_node
from support.onnx_models import Stored

CASES = [
    case("Transpose", 13, LINE),
    case("Transpose", 13, LINE, perm=[1, 2, 0]),
    case("Tile", 13, LINE, [2, 1, 3]),
    case("Concat", 13, (2, 3), (2, 0), (2, 1), axis=-1),
    case("Split", 11, LINE, axis=2, split=[3, 8], outputs=2),
    case("Split", 13, LINE, axis=1, outputs=2),
    case("Split", 18, LINE, axis=-1, num_outputs=3, outputs=3),
    case("Slice", 9, LINE, starts=[1, -3], ends=[99, -1]),
    case("Slice", 13, LINE, [99, 0], [-(2**63), 2**63 - 1], [2, 1], [-3, 2]),
    case("Slice", 13, LINE, [-99], [-99], [2], [-1]),
    case("Slice", 13, LINE, [3], [1], [1]),
    case("Pad", 7, LINE, pads=[0, 1, 2, 1, 0, 3], value=1.5),
    case("Pad", 13, SIGNED, [1, -1, 0, 2], Stored(7, np.int32)),
    *(case("Pad", 19, LINE, [2, 1], None, [-1], mode=m) for m in ("reflect", "edge", "wrap")),
    *(case("DepthToSpace", 13, (1, 8, 2, 3), blocksize=2, mode=m) for m in ("DCR", "CRD")),
    case("SpaceToDepth", 13, (1, 3, 4, 6), blocksize=2),
    case("ReverseSequence", 20, TOKENS, np.array([5, 2]), batch_axis=0, time_axis=1),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def test_padding_with_a_computed_value():
    nodes = [
        make_node("ReduceMin", ["x"], ["least"], keepdims=0),
        make_node("Pad", ["x", "pads", "least"], ["y"]),
    ]
    check_graph(nodes, {"x": MATRIX}, pads=[1, -2, 0, 3])


def test_concat_skips_an_empty_input_of_another_batch():
    nodes = [make_node("Concat", ["past", "x"], ["y"], axis=1)]
    check_graph(nodes, {"x": MATRIX, "past": MATRIX[:1, :0]})
