"""Normalization, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.onnx_cases import FRACTIONS, IMAGE, LINE, SIGNED, TOKENS, case, check_node, each
from support.onnx_models import (
    Stored,
    check_against_onnxruntime,
    load,
    make_graph,
    make_model,
    node_model,
)

STATISTICS = [(4,), (4,), (4,), Stored([0.5, 1, 2, 3])]


CASES = [
    case("BatchNormalization", 9, IMAGE, *STATISTICS, epsilon=0.1),
    case("BatchNormalization", 15, (3, 4), *STATISTICS),
    case("BatchNormalization", 15, LINE, *STATISTICS, training_mode=1, outputs=3),
    case("BatchNormalization", 7, (4, 2, 3), *[FRACTIONS] * 4, spatial=0),
    case("InstanceNormalization", 7, IMAGE, (4,), (4,)),
    case("LayerNormalization", 17, LINE, (11,), (11,)),
    case("LayerNormalization", 17, LINE, (11,), axis=1, outputs=3),
    case("RMSNormalization", 23, LINE, (11,)),
    case("GroupNormalization", 21, IMAGE, (4,), (4,), num_groups=2),
    case("LRN", 13, IMAGE, size=3, alpha=0.5),
    case("LpNormalization", 7, LINE, axis=1),
    *(x for opset in (11, 13) for x in each("Softmax LogSoftmax Hardmax", opset, LINE, axis=1)),
    *each("Softmax LogSoftmax Hardmax", 13, SIGNED.astype(np.float32)),
    case("Hardmax", 13, (3, 0)),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def test_log_softmax_keeps_a_small_log_probability():
    model, inputs = node_model("LogSoftmax", 13, np.float32([0, -20]))
    np.testing.assert_allclose(load(model).run(inputs)["y0"], [-np.exp(-20), -20], rtol=1e-6)


def test_omitted_outputs_do_not_ask_for_training():
    model, inputs = node_model("BatchNormalization", 9, (3, 1), *[Stored([4])] * 4, epsilon=0.0)
    model.graph.node[0].output.extend([""] * 4)
    np.testing.assert_allclose(load(model).run(inputs)["y0"], 2 * inputs["x0"] - 4, rtol=1e-5)


@pytest.mark.parametrize("sum_axis", [0, 1])
def test_a_written_out_log_softmax_needs_one_axis(sum_axis):
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["top"], axes=[0]),
        helper.make_node("Sub", ["x", "top"], ["shifted"]),
        helper.make_node("Exp", ["shifted"], ["powers"]),
        helper.make_node("ReduceSum", ["powers"], ["total"], axes=[sum_axis]),
        helper.make_node("Log", ["total"], ["log"]),
        helper.make_node("Sub", ["shifted", "log"], ["y"]),
    ]
    model = make_model(make_graph(nodes, ["x"]), 11)
    check_against_onnxruntime(model, {"x": np.float32([[1, 2], [4, 0]])})


@pytest.mark.parametrize("kind", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_a_normalisation_written_before_its_opset(kind):
    model, inputs = node_model(kind, 11, TOKENS, (8,), axis=-1, epsilon=0.1)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    check_against_onnxruntime(model, inputs)
