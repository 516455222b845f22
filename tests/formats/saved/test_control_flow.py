"""A saved file serves every branch and any number of steps, though it was made without data."""

import numpy as np
import pytest

import armpy
from armpy.formats.saved import convert
from support.onnx_models import check_against_onnxruntime, parsed_model


def converted(model, folder, **options):
    path = folder / "model.armpy"
    convert(model.SerializeToString(), path, **options)
    return armpy.load(path, "CpuRef")


def choosing(then, condition="sum = ReduceSum<keepdims = 0>(x) c = Greater(sum, zero)"):
    return parsed_model(f"""
        (float[n] x, int64 k) => (float[] y)
        <float zero = {{0}}, int64[1] first = {{0}}, int64[2] square = {{2, 2}}, int64 m = {{11}},
         int64 rest = {{6}}> {{
            {condition}
            [choice] chosen = If(c) <
                then_branch = yes () => (float[] a) {{ {then} }},
                else_branch = no () => (float[] b) {{ b = Abs(x) }}>
            y = Neg(chosen)
        }}""")


def feeds(*vectors, k=0):
    return [{"x": np.float32(each), "k": np.array(k)} for each in vectors]


@pytest.mark.parametrize("then", ["a = Concat<axis = 0>(x, x)", "a = Unsqueeze(x, first)"])
def test_both_branches_are_saved(then, tmp_path):
    model, requests = choosing(then), feeds([1, 2], [-1, -2, -3], [4], [])
    check_against_onnxruntime(model, *requests, session=converted(model, tmp_path))


def test_a_condition_that_an_input_decides_stays_open(tmp_path):
    model = choosing("a = Neg(x)", "r = Mod(k, m) c = Equal(r, rest)")
    requests = [*feeds([1, -2], k=17), *feeds([1, -2, 3], k=18)]
    check_against_onnxruntime(model, *requests, session=converted(model, tmp_path))


def test_a_branch_for_longer_inputs_than_the_example_is_saved(tmp_path):
    model = choosing(
        "cut = Constant<value_ints = [-300]>() end = Concat<axis = 0>(first, cut) a = Pad(x, end)",
        "c = Equal(k, m)",
    )
    requests = [*feeds(range(400), k=11), *feeds([1, -2, 3], k=12)]
    check_against_onnxruntime(model, *requests, session=converted(model, tmp_path))


def test_a_branch_that_takes_few_shapes_needs_an_example(tmp_path, caplog):
    model, [taken, other] = choosing("a = Reshape(x, square)"), feeds([1, 2, 3, 4], [-1])
    session = check_against_onnxruntime(model, other, session=converted(model, tmp_path))
    assert "'choice' will fail: Reshape" in caplog.text
    with pytest.raises(armpy.ModelError, match="could not be saved: Reshape"):
        session.run(taken)
    session = converted(model, tmp_path, shapes=[{"x": (3,)}, {"x": (4,)}])
    check_against_onnxruntime(model, other, taken, session=session)


def test_a_loop_that_grows_from_nothing_is_saved_and_saved_again(tmp_path):
    model = parsed_model("""
        (float[2] x, int64 k) => (float[?] y, float[?, 2] rows, seq(float[2]) all)
        <float[0] empty = {}> {
            none = SequenceEmpty()
            y, all, rows = Loop(k, "", empty, none) <
                body = step (int64 i, bool c, float[?] a, seq(float[2]) old)
                    => (bool d, float[?] b, seq(float[2]) new, float[2] row) {
                    d = Identity(c)
                    factor = Cast<to = 1>(i)
                    row = Mul(x, factor)
                    b = Concat<axis = 0>(a, row)
                    new = SequenceInsert(old, row)
                }>
        }""")
    requests = [each for k in (3, 0, 1, 7) for each in feeds([1, -2], k=k)]
    session = check_against_onnxruntime(model, *requests, session=converted(model, tmp_path))
    session.save(tmp_path / "again.armpy")
    again = armpy.load(tmp_path / "again.armpy", "CpuRef")
    check_against_onnxruntime(model, *requests, session=again)


def test_lists_and_absent_values_as_inputs(tmp_path):
    model = parsed_model("""
        (seq(float[?, 2]) s, optional(float[2]) bias) => (float[?, 2] y) {
            x = ConcatFromSequence<axis = 0>(s)
            has = OptionalHasElement(bias)
            y = If(has) <
                then_branch = yes () => (float[] a) { b = OptionalGetElement(bias) a = Add(x, b) },
                else_branch = no () => (float[] c) { c = Neg(x) }>
        }""")
    rows = np.float32([[1, 2], [3, 4], [5, 6]])
    requests = [{"s": [rows, rows[:1]], "bias": rows[0]}, {"s": [rows[1:]], "bias": None}]
    session = check_against_onnxruntime(model, *requests, session=converted(model, tmp_path))
    assert session.inputs["s"].containers == ("sequence",)
