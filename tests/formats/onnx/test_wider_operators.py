"""Indexing, sampling, sequences and fused operators against ONNX Runtime, beyond the node tests."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

import armpy
from support.onnx_models import (
    Stored,
    check_against_onnxruntime,
    load,
    make_graph,
    make_model,
    node_model,
    value_info,
)

TOKENS, IMAGE = (2, 5, 8), (2, 4, 5, 6)
IDS = np.int32([[1, 0, 3, 2, 2], [3, 3, 0, 1, 2]])
MASK = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
REGIONS = np.float32([[0, 1, 4, 3], [-3, -2, 9, 8], [2, 2, 2.5, 2.2]])
FUSED = {"domain": "com.microsoft"}

CASES = [
    *(
        ("GridSample", [IMAGE, (2, 7, 3, 2)], {"mode": m, "padding_mode": p, "align_corners": a})
        for m, p, a in itertools.product(
            ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1]
        )
    ),
    ("GridSample", [(*IMAGE, 3), (2, 2, 3, 4, 3)], {}),
    *(
        ("RoiAlign", [IMAGE, REGIONS, [1, 0, 1]], {"sampling_ratio": 2, "output_width": 3, **more})
        for more in ({}, {"coordinate_transformation_mode": "output_half_pixel"}, {"mode": "max"})
    ),
    ("Einsum", [(2, 3, 4), (4, 5), (2, 5)], {"equation": "abc,cd,ad->ba"}),
    ("Einsum", [(2, 1, 3, 4), (1, 5, 4, 2)], {"equation": "...ij,...jk"}),
    ("Einsum", [(3, 2, 3), (4,)], {"equation": "iji,k"}),
    ("Det", [(3, 5, 5)], {}),
    ("DFT", [(2, 8, 3, 2), Stored(4, np.int64), Stored(1, np.int64)], {"inverse": 1}),
    ("DFT", [(2, 6, 1), Stored(8, np.int64)], {"onesided": 1}),
    ("STFT", [(2, 30, 1), Stored(3, np.int64), (8,)], {}),
    (
        "Col2Im",
        [(2, 12, 12), [5, 4], [2, 3]],
        {"pads": [1, 0, 2, 2], "dilations": [2, 1], "strides": [2, 1]},
    ),
    ("ReverseSequence", [TOKENS, np.array([5, 2])], {"batch_axis": 0, "time_axis": 1}),
    ("Gelu", [TOKENS], FUSED),
    ("QuickGelu", [TOKENS], FUSED),
    ("BiasGelu", [TOKENS, (8,)], FUSED),
    ("FastGelu", [TOKENS, (8,)], FUSED),
    ("FusedMatMul", [TOKENS, (3, 8)], {"transB": 1, "alpha": 0.5, **FUSED}),
    ("SkipLayerNormalization", [TOKENS, TOKENS, (8,), (8,), (8,)], FUSED),
    ("SkipLayerNormalization", [TOKENS, (5, 8), (8,)], FUSED),
    *(
        ("Attention", [TOKENS, (8, 24), (24,), mask], {"num_heads": 2, **FUSED})
        for mask in (None, MASK, np.int32([3, 5]))
    ),
    (
        "EmbedLayerNormalization",
        [IDS, MASK, (4, 8), (6, 8), (2, 8), (8,), (8,), MASK],
        {"outputs": 2, **FUSED},
    ),
]


@pytest.mark.parametrize(("kind", "operands", "attributes"), CASES, ids=[c[0] for c in CASES])
def test_agrees_with_onnxruntime(kind, operands, attributes):
    model, inputs = node_model(kind, 20, *operands, **attributes)
    for output, code in zip(
        model.graph.output, (TensorProto.FLOAT, TensorProto.INT32), strict=False
    ):
        output.type.tensor_type.elem_type = code
    check_against_onnxruntime(model, inputs)


def sequence_model(*nodes):
    split = helper.make_node("SplitToSequence", ["x"], ["rows"], keepdims=0)
    graph = make_graph([split, *nodes], [value_info("x", (3, 2))], initializers={"at": -2})
    return make_model(graph)


def test_a_sequence_inside_a_graph():
    model = sequence_model(
        helper.make_node("SequenceAt", ["rows", "at"], ["row"]),
        helper.make_node("SequenceErase", ["rows"], ["fewer"]),
        helper.make_node("SequenceInsert", ["fewer", "row", "at"], ["more"]),
        helper.make_node("ConcatFromSequence", ["more"], ["y"], axis=1, new_axis=1),
    )
    check_against_onnxruntime(model, {"x": np.float32([[1, 2], [3, 4], [5, 6]])})


@pytest.mark.parametrize("kind", ["Relu", "Identity"])
def test_a_sequence_is_no_tensor(kind):
    with pytest.raises(armpy.ModelError, match=r"sequence|declared"):
        load(sequence_model(helper.make_node(kind, ["rows"], ["y"]))).run(np.ones((3, 2), "f"))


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


def test_a_loop_carries_a_sequence_but_does_not_stack_one():
    def looping(output, *results):
        insert = helper.make_node("SequenceInsert", ["old", "x"], ["new"])
        inputs = [value_info("step", (), np.int64), value_info("going", (), bool), "old"]
        body = make_graph([insert], inputs, [inputs[1], *results])
        return sequence_model(
            helper.make_node("Constant", [], ["trips"], value_int=2),
            helper.make_node("Loop", ["trips", "", "rows"], output, body=body),
            helper.make_node("SequenceAt", ["all", "at"], ["y"]),
        )

    x = np.float32([[1, 2], [3, 4], [5, 6]])
    np.testing.assert_array_equal(load(looping(["all"], "new")).run(x)["y"], x)
    with pytest.raises(armpy.ModelError, match="gives a sequence"):
        load(looping(["all", "stacked"], "new", "new")).run(x)


@pytest.mark.parametrize("kind", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_a_normalisation_written_before_its_opset(kind):
    model, inputs = node_model(kind, 11, TOKENS, (8,), axis=-1, epsilon=0.1)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    check_against_onnxruntime(model, inputs)
