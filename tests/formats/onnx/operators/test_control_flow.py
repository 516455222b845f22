"""If, Loop and Scan, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.helper import make_node

import armpy
from support.onnx_models import (
    check_against_onnxruntime,
    load,
    make_graph,
    make_model,
    node_model,
    parsed_model,
    value_info,
)


@pytest.mark.parametrize("axis", [0, -1])
def test_scan(axis):
    nodes = [make_node("Sub", ["item", "state"], ["next"]), make_node("Neg", ["next"], ["row"])]
    body = make_graph(nodes, ["state", "item"], ["next", "row"])
    settings = {"scan_input_axes": [axis], "scan_input_directions": [-axis], "num_scan_inputs": 1}
    settings |= {"scan_output_axes": [axis], "scan_output_directions": [1 + axis]}
    check_against_onnxruntime(
        *node_model("Scan", 16, (3,), (3, 3), outputs=2, body=body, **settings)
    )


def counting_loop(until):
    """Adds x to a total, and goes on while the step is below `until`."""
    step, going, more = value_info("i", [], np.int64), *(value_info(n, [], bool) for n in "cd")
    nodes = [
        make_node("Less", ["i", "until"], ["d"]),
        make_node("Add", ["total", "x"], ["next"]),
        make_node("Neg", ["next"], ["row"]),
    ]
    outputs = [more, "next", value_info("row", [2])]
    body = make_graph(nodes, [step, going, "total"], outputs, {"until": np.int64(until)})
    loop = make_node("Loop", ["trips", "start", "x"], ["y", "rows"], body=body)
    inputs = [value_info("trips", [], np.int64), value_info("x", [2])]
    return make_model(make_graph([loop], inputs, ["y", "rows"], {"start": True}))


def test_loop_ends_by_count_or_by_condition():
    feeds = [{"trips": np.array(trips), "x": np.float32([1, -2])} for trips in (0, 2, 2**62)]
    check_against_onnxruntime(counting_loop(3), *feeds)


def vectors(*lists):
    return [{"x": np.float32(each)} for each in lists]


def summing(trips="trips", condition='""'):
    """Adds x to a total, and counts the steps, until the total's first element passes 2.5."""
    return parsed_model(f"""
        (float[n] x) => (float[n] y, int64 steps, float[?, n] rows)
        <int64 trips = {{6}}, int64 zero = {{0}}, int64 one = {{1}}, float top = {{2.5}}> {{
            first = Gather(x, zero)
            below = Less(first, top)
            y, steps, rows = Loop({trips}, {condition}, x, zero) <
                body = step (int64 i, bool c, float[n] total, int64 count)
                    => (bool more, float[n] next, int64 counted, float[n] row) {{
                    next = Add(total, x)
                    counted = Add(count, one)
                    row = Neg(next)
                    head = Gather(next, zero)
                    more = Less(head, top)
                }}>
        }}""")


@pytest.mark.parametrize("trips", ["trips", '""'])
def test_computed_values_end_a_loop(backend, trips):
    feeds = vectors([0.125, 1, 2], [0.5, -1], [1, 0, 0, 4], [3])
    check_against_onnxruntime(summing(trips), *feeds, backend=backend)


def test_a_loop_without_steps_keeps_the_shape_of_its_rows():
    """ONNX Runtime knows only the declared sizes, and gives 0 for the others."""
    found = load(summing(condition="below")).run(np.float32([3, 4]))
    assert (found["y"].tolist(), found["steps"], found["rows"].shape) == ([3, 4], 0, (0, 2))


def carrying(step, start="x", rows="", opset=17):
    """`step` makes `next` from `state`, the step's number `i` and x, `trips` times."""
    return parsed_model(
        f"""(float[n] x, int64 trips) => (float[] y {", float[] rows" * bool(rows)})
        <float[0] empty = {{}}, int64[1] first = {{0}}, float zero = {{0}}, int64 one = {{1}}> {{
            y {", rows" * bool(rows)} = Loop(trips, "", {start}) <
                body = step (int64 i, bool c, float[] state)
                    => (bool more, float[] next {f", float[] {rows}" * bool(rows)}) {{
                    more = Identity(c)
                    {step}
                }}>
        }}""",
        opset,
    )


def trips(*counts, x=(1, -2, 3)):
    return [{"x": np.float32(x), "trips": np.array(count)} for count in counts]


@pytest.mark.parametrize(
    ("step", "start"),
    [
        ("next = Concat<axis = 0>(state, x)", "empty"),
        ("next = Concat<axis = 0>(state, state)", "x"),
        ("next = Unsqueeze(state, first)", "x"),
        ("next = Add(state, x)", "zero"),
        ("end = Unsqueeze(i, first) next = Slice(x, first, end)", "x"),
        ("less = Sub(state, one_f) kept = Greater(less, zero) next = Compress(less, kept)", "x"),
    ],
    ids=["from nothing", "doubling", "rank", "broadcast", "by step", "by data"],
)
def test_a_carried_value_changes_shape(step, start):
    model = carrying(f"one_f = Cast<to = 1>(one) {step}", start)
    check_against_onnxruntime(model, *trips(3, 0, 1), *trips(5, 2, x=[4]), *trips(4, x=[2, 7]))


def test_a_carried_value_grows_on_the_device(opencl):
    model = carrying("next = Concat<axis = 0>(state, x)")
    check_against_onnxruntime(model, *trips(3, 0, 40, 1), backend=opencl)


def test_carried_values_swap_places(backend):
    model = parsed_model("""
        (float[2] x, int64 trips) => (float[2] a, float[2] b, float[2] kept) {
            start = Neg(x)
            a, b, kept = Loop(trips, "", x, start, x) <
                body = step (int64 i, bool c, float[2] p, float[2] q, float[2] r)
                    => (bool more, float[2] swapped, float[2] next, float[2] same) {
                    more = Identity(c)
                    swapped = Identity(q)
                    next = Add(p, r)
                    same = Identity(r)
                }>
        }""")
    check_against_onnxruntime(model, *trips(1, 2, 3, 6, 0, x=[1, 10]), backend=backend)


NESTED = parsed_model("""
    (float[n] x, int64 trips) => (float[n] y, float[?] sums) <float zero = {0}> {
        shape = Shape(x)
        y, sums = Loop(trips, "", x) <
            body = outer (int64 i, bool c, float[n] a) => (bool more, float[n] b, float sum) {
                more = Identity(c)
                b = Loop(i, "", a) <
                    body = inner (int64 j, bool d, float[n] p) => (bool again, float[n] q) {
                        again = Identity(d)
                        total = ReduceSum<keepdims = 0>(p)
                        positive = Greater(total, zero)
                        q = If(positive) <
                            then_branch = yes () => (float[n] less) {
                                wide = Expand(total, shape)
                                less = Sub(x, wide)
                            },
                            else_branch = no () => (float[n] greater) { greater = Add(p, x) }>
                    }>
                sum = ReduceSum<keepdims = 0>(b)
            }>
    }""")


def test_nested_bodies_read_from_every_graph_around_them(backend):
    feeds = [*trips(4, 1), *trips(5, x=[2, 1]), *trips(3, x=[-1, 0.5, 4, 1])]
    check_against_onnxruntime(NESTED, *feeds, backend=backend)


def choosing(then, otherwise):
    """Takes `then` if the sum of x is above 0. Later layers use the result's shape."""
    return parsed_model(f"""
        (float[n] x) => (float[] y, int64[?] shape)
        <float zero = {{0}}, int64[1] first = {{0}}, int64[2] square = {{2, 2}}> {{
            sum = ReduceSum<keepdims = 0>(x)
            positive = Greater(sum, zero)
            [choice] chosen = If(positive) <
                then_branch = yes () => (float[] a) {{ {then} }},
                else_branch = no () => (float[] b) {{ {otherwise} }}>
            y = Neg(chosen)
            shape = Shape(chosen)
        }}""")


@pytest.mark.parametrize(
    "then", ["a = Concat<axis = 0>(x, x)", "a = Unsqueeze(x, first)", "a = Identity(zero)"]
)
def test_branches_give_different_shapes(then):
    feeds = vectors([1, 2], [-1, -2], [1, 2, 3], [-4], [], [5])
    check_against_onnxruntime(choosing(then, "b = Identity(x)"), *feeds)


def test_a_branch_that_does_not_fit_the_shapes_fails_only_if_it_is_taken():
    model = choosing("[fold] a = Reshape(x, square)", "b = Abs(x)")
    session = check_against_onnxruntime(model, *vectors([-1, -2, -3], [1, 2, 3, 4], [-1] * 4))
    with pytest.raises(armpy.ModelError, match="'choice': Reshape node 'fold'"):
        session.run(np.float32([1, 2, 3]))
    assert session.run(np.float32([-1, 0, 0]))["y"].tolist() == [-1, 0, 0]


def test_a_loop_names_the_step_that_fails(backend):
    session = load(carrying("next = Gather(x, i)", "zero"), backend)
    with pytest.raises(armpy.InputError, match="Gather"):
        session.run(*trips(4))
    assert session.run(*trips(3))["y"] == 3


def test_rows_must_keep_their_shape():
    session = load(carrying("next = Concat<axis = 0>(state, x) row = Neg(next)", rows="row"))
    with pytest.raises(armpy.ModelError, match=r"step 1 gives a row of float32\[9\] after"):
        session.run(*trips(2))


@pytest.mark.parametrize(
    "step",
    [
        "next = RandomUniformLike<seed = 1.0>(x) row = Identity(next)",
        """next = Identity(state)
        top = ReduceMax<keepdims = 0>(x)
        positive = Greater(top, zero)
        row = If(positive) <
            then_branch = yes () => (float[] a) { a = RandomUniformLike<seed = 1.0>(x) },
            else_branch = no () => (float[] b) { b = Identity(x) }>""",
    ],
)
def test_every_step_and_every_run_draws_other_numbers(step):
    session = load(carrying(step, rows="row"))
    first, second = (session.run(*trips(4))["rows"] for _ in range(2))
    assert np.unique([first, second]).size == 24
    session.reset_state()
    np.testing.assert_array_equal(session.run(*trips(4))["rows"], first)


SCAN = """
    body = step (float[] state, float[] item) => (float[] next, float[] row) {
        next = Sub(item, state)
        row = Mul(next, item)
    }, num_scan_inputs = 1"""


def test_a_scan_of_any_length(backend):
    model = parsed_model(f"""
        (float[n] s, float[t, n] x) => (float[n] y, float[t, n] rows) {{
            y, rows = Scan(s, x) <{SCAN}>
        }}""")
    values = [
        np.random.default_rng(0).random(each, np.float32) for each in [(3, 2), (1, 4), (9, 1)]
    ]
    feeds = [{"s": -x[0], "x": x} for x in values]
    session = check_against_onnxruntime(model, *feeds, backend=backend)
    found = session.run({"s": np.float32([1, 2]), "x": np.empty((0, 2), np.float32)})
    assert (found["y"].tolist(), found["rows"].shape) == ([1, 2], (0, 2))


@pytest.mark.parametrize("backward", [0, 1])
def test_a_scan_of_opset_8_takes_a_length_for_each_sample(backward):
    model = parsed_model(
        f"""(int64[3] n, float[3, 2] s, float[3, 4, 2] x) => (float[3, 2] y, float[3, 4, 2] rows) {{
            y, rows = Scan(n, s, x) <{SCAN}, directions = [{backward}]>
        }}""",
        opset=8,
    )
    x = np.random.default_rng(0).random((3, 4, 2), np.float32)
    check_against_onnxruntime(model, {"n": np.int64([4, 1, 2]), "s": x[:, 0] * 3, "x": x})
