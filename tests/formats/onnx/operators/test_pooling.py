"""Pooling, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import IMAGE, LINE, SIGNED, SMALL_IMAGE, VOLUME, case, check_node, each
from support.onnx_models import load, node_model

OVERHANG = {"kernel_shape": [7, 2], "strides": [3, 2]}


CASES = [
    *(
        case(kind, 19, IMAGE, kernel_shape=[2, 3], auto_pad=mode)
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
        for kind in ("MaxPool", "AveragePool")
    ),
    *(
        case(kind, 19, shape, kernel_shape=[3] * n, strides=[2] * n, pads=[1] * n + [0] * n, **more)
        for n, shape in enumerate((LINE, IMAGE, VOLUME), 1)
        for kind, more in (
            ("MaxPool", {"ceil_mode": 1}),
            ("MaxPool", {"outputs": 2, "dilations": [2] * n}),
            ("AveragePool", {"ceil_mode": 1}),
            ("AveragePool", {"ceil_mode": 1, "count_include_pad": 1, "dilations": [2] * n}),
            ("LpPool", {"p": 3}),
        )
    ),
    case("MaxPool", 12, IMAGE, kernel_shape=[2, 2], storage_order=1, outputs=2),
    case("MaxPool", 12, SIGNED.astype(np.int8)[None], kernel_shape=[2], pads=[1, 1], outputs=2),
    *each("GlobalAveragePool GlobalMaxPool GlobalLpPool", 7, IMAGE),
    case("MaxPool", 12, SMALL_IMAGE, outputs=2, **OVERHANG),
    *(case("AveragePool", 11, SMALL_IMAGE, count_include_pad=n, **OVERHANG) for n in (0, 1)),
    case("LpPool", 18, SMALL_IMAGE, **OVERHANG),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def test_the_index_of_a_nan_maximum_lies_in_its_window():
    x = np.float32([[[1, np.nan, 3, 4]]])
    model, inputs = node_model("MaxPool", 12, x, kernel_shape=[2], outputs=2)
    assert load(model).run(inputs)["y1"].tolist() == [[[1, 1, 3]]]
