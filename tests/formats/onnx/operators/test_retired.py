"""The operators that early opsets had on trial, against ONNX Runtime."""

import numpy as np
import pytest

import armpy
from support.onnx_cases import IMAGE, LINE, case, check_node, each
from support.onnx_models import load, node_model

CASES = [
    case("Affine", 8, LINE, alpha=2.0, beta=-0.5),
    *each("ScaledTanh ParametricSoftplus", 8, LINE, alpha=1.7, beta=-0.6),
    case("ParametricSoftplus", 9, np.float32([-200, 200]), alpha=2.0, beta=3.0),
    case("Scale", 7, LINE, scale=0.3),
    case("ThresholdedRelu", 8, LINE, alpha=0.4),
    case("ImageScaler", 8, IMAGE, scale=0.25, bias=[1.0, -2.0, 0.0, 0.5]),
    case("Crop", 8, IMAGE, border=[1, 2, 3, 0]),
    case("Crop", 8, IMAGE, border=[1, 2, 0, 0], scale=[3, 4]),
    case("DynamicSlice", 9, IMAGE, np.int64([1, -3]), np.int64([9, -1]), np.int64([3, 1])),
    case("DynamicSlice", 9, LINE, np.int32([0, 1]), np.int32([1, 3])),
    *(
        case("MeanVarianceNormalization", 8, IMAGE, across_channels=a, normalize_variance=b)
        for a in (0, 1)
        for b in (0, 1)
    ),
    case("MeanVarianceNormalization", 9, IMAGE, axes=[1, 2]),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


@pytest.mark.parametrize(
    ("kind", "attributes", "problem"),
    [
        ("ImageScaler", {"bias": [1.0, 2.0]}, "2 biases do not fit"),
        ("Crop", {"border": [5, 0, 5, 0]}, "negative"),
        ("Crop", {"border": [1, 1, 0, 0], "scale": [7, 1]}, "does not fit"),
        ("ScaledTanh", {"alpha": 1.0}, "beta"),
    ],
)
def test_attributes_that_do_not_fit_are_named(kind, attributes, problem):
    model, _ = node_model(kind, 8, IMAGE, **attributes)
    model.graph.output[0].type.tensor_type.elem_type = 1
    with pytest.raises(armpy.ModelError, match=f"{kind} node.*{problem}"):
        load(model)
