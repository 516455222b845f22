"""Reductions, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import FRACTIONS, IMAGE, LINE, SIGNED, case, check_node, each

REDUCTIONS = "ReduceMax ReduceMin ReduceMean ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceSum"
LARGE = np.int32([[2**30, 2**30, 2**30]])


CASES = [
    *each(f"{REDUCTIONS} ReduceLogSumExp", 11, IMAGE, axes=[-1, 1], keepdims=0),
    *each(REDUCTIONS, 18, SIGNED, [1]),
    *each(f"{REDUCTIONS} ReduceLogSum", 18, FRACTIONS),
    case("ReduceSum", 13, LINE, [], noop_with_empty_axes=1),
    case("ReduceSum", 13, (2, 0, 3), [1]),
    *each("ArgMax ArgMin", 13, LINE, axis=-2, keepdims=0),
    case("ArgMax", 13, SIGNED, axis=1, select_last_index=1),
    *(case(kind, 18, LARGE, [1]) for kind in ("ReduceMean", "ReduceLogSum")),
    case("ReduceL2", 18, np.int32([70000, 1])),
    case("ReduceSum", 13, (2, 3), [1, -1]),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
