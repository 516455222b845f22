"""Sequences, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node

import armpy
from support.onnx_cases import MATRIX, check_graph
from support.onnx_models import check_against_onnxruntime, load, make_graph, make_model, value_info


def sequence_model(*nodes):
    split = helper.make_node("SplitToSequence", ["x"], ["rows"], keepdims=0)
    graph = make_graph([split, *nodes], [value_info("x", (3, 2))], initializers={"at": -2})
    return make_model(graph)


def test_a_map_over_a_sequence_and_a_tensor():
    body = make_graph([make_node("Mul", ["a", "b"], ["c"])], ["a", "b"], ["c"])
    nodes = [
        make_node("SplitToSequence", ["x"], ["rows"]),
        make_node("SequenceMap", ["rows", "x"], ["products"], body=body),
        make_node("ConcatFromSequence", ["products"], ["y"], axis=1),
    ]
    check_graph(nodes, {"x": MATRIX})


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
