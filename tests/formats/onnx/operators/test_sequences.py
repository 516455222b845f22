"""Sequences, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node

import armpy
from support.onnx_cases import MATRIX, check_graph
from support.onnx_models import (
    check_against_onnxruntime,
    load,
    make_graph,
    make_model,
    parsed_model,
    value_info,
)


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


def ragged(*lengths):
    return [np.arange(2 * n, dtype=np.float32).reshape(n, 2) + n for n in lengths]


EDITING = parsed_model("""
    (seq(float[n, 2]) s, int64 at, float[m, 2] x)
        => (seq(float[?, 2]) more, seq(float[?, 2]) fewer,
            float[?, 2] item, float[?, 2] all, int64 count) {
        more = SequenceInsert(s, x, at)
        fewer = SequenceErase(more)
        picked = SequenceAt(more, at)
        item = Neg(picked)
        all = ConcatFromSequence<axis = 0>(more)
        count = SequenceLength(fewer)
    }""")


def test_sequences_are_lists_in_and_out(backend):
    requests = [(ragged(1, 3), 1), ([], 0), (ragged(2, 0, 4), -3), (ragged(5), 1)]
    feeds = [{"s": s, "at": np.array(at), "x": ragged(2 + at % 2)[0]} for s, at in requests]
    session = check_against_onnxruntime(EDITING, *feeds, backend=backend)
    assert session.inputs["s"] == armpy.TensorSpec(
        ("n", 2), armpy.DataType.FLOAT32, None, ("sequence",)
    )
    assert str(session.outputs["more"]) == "sequence of float32[?, 2]"


def test_a_list_that_comes_back_shares_no_array():
    given = {"s": ragged(1), "at": 1, "x": ragged(1)[0]}
    found = load(EDITING).run(given)
    arrays = [*found["more"], *found["fewer"], *given["s"], given["x"]]
    assert sum(np.shares_memory(a, b) for a in arrays for b in arrays) == len(arrays)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"s": np.ones(1, np.float32)}, "pass a list, not a ndarray"),
        ({"s": [np.ones((1, 2)), np.ones(3)]}, r"item 1 of input 's' has shape \(3,\)"),
        ({"s": [None]}, "item 0 of input 's'"),
        ({"at": np.array(2)}, "'more': a sequence of 1 has no position 2"),
    ],
)
def test_a_bad_sequence_or_position(changes, problem):
    session, good = load(EDITING), {"s": ragged(1), "at": np.array(0), "x": ragged(1)[0]}
    session.run(good)
    with pytest.raises(armpy.ArmpyError, match=problem):
        session.run(good | changes)
    with pytest.raises(armpy.InputError, match="`out` cannot take output 'more'"):
        session.run(good, out={"more": np.ones(2, np.float32)})


@pytest.mark.parametrize(
    "split", ["<axis = 1, keepdims = 0>(x)", "<axis = 1>(x)", "<axis = 1>(x, k)", "(x, sizes)"]
)
def test_a_run_decides_how_many_pieces_there_are(split):
    model = parsed_model(f"""
        (float[n, m] x, int64 k, int64[?] sizes) => (seq(float[]) pieces, seq(float[]) sums) {{
            pieces = SplitToSequence{split}
            sums = SequenceMap(pieces) <body = each (float[] piece) => (float[] sum) {{
                total = ReduceSum<keepdims = 0>(x)
                sum = Add(piece, total)
            }}>
        }}""")
    requests = [((3, 5), 2, [1, 2]), ((4, 1), 3, [1, 0, 3]), ((2, 6), 3, [2])]
    feeds = [
        {
            "x": np.random.default_rng(k).random(shape, "f"),
            "k": np.array(k),
            "sizes": np.array(sizes),
        }
        for shape, k, sizes in requests
    ]
    check_against_onnxruntime(model, *feeds)


def test_a_branch_gives_a_sequence_and_a_loop_appends_to_it():
    model = parsed_model("""
        (float[n] x, int64 trips) => (float[?, n] y) <float zero = {0}> {
            sum = ReduceSum<keepdims = 0>(x)
            positive = Greater(sum, zero)
            start = If(positive) <
                then_branch = yes () => (seq(float[n]) a) { a = SequenceEmpty() },
                else_branch = no () => (seq(float[n]) b) { b = SequenceConstruct(x, x) }>
            all = Loop(trips, "", start) <
                body = step (int64 i, bool c, seq(float[n]) old) => (bool d, seq(float[n]) new) {
                    d = Identity(c)
                    factor = Cast<to = 1>(i)
                    row = Mul(x, factor)
                    new = SequenceInsert(old, row)
                }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
        }""")
    requests = [([1, 2], 3), ([-1, -2, 0], 0), ([-4], 5), ([4, 1, 1], 1)]
    feeds = [{"x": np.float32(x), "trips": np.array(trips)} for x, trips in requests]
    check_against_onnxruntime(model, *feeds)
