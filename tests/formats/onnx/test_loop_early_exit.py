"""Loops that their bodies end."""

import numpy as np
import pytest

import armpy
from support.onnx_models import check_against_onnxruntime, load, parsed_model

#: Too many elements for their values to choose a plan.
SIZE = 100


def summing(trips=6, condition='""', rows=False):
    """Adds x to a total, and counts the steps, until the total's first element passes 2.5."""
    return parsed_model(f"""
        (float[n] x) => (float[n] y, int64 steps {", float[?, n] rows" * rows})
        <int64 trips = {{{trips or 0}}}, int64 zero = {{0}}, int64 one = {{1}}, float top = {{2.5}},
         bool true = {{1}}> {{
            first = Gather(x, zero)
            below = Less(first, top)
            y, steps {", rows" * rows} = Loop({"trips" if trips else '""'}, {condition}, x, zero) <
                body = step (int64 i, bool c, float[n] total, int64 count)
                    => (bool more, float[n] next, int64 counted {", float[n] row" * rows}) {{
                    next = Add(total, x)
                    counted = Add(count, one)
                    row = Neg(next)
                    head = Gather(next, zero)
                    more = Less(head, top)
                }}>
        }}""")


def filled(size, *values):
    return [{"x": np.full(size, value, np.float32)} for value in values]


@pytest.mark.parametrize("condition", ['""', "true", "below"])
def test_computed_values_end_a_loop(backend, condition):
    feeds = filled(SIZE, 0.125, 0.5, 1, 3)
    check_against_onnxruntime(summing(condition=condition), *feeds, backend=backend)


def test_the_result_is_that_of_the_last_step_taken():
    found = load(summing()).run(*filled(SIZE, 1))
    assert (found["y"][0], found["steps"]) == (3, 2)


@pytest.mark.parametrize("trips", [6, 5000, 2**62, None])
@pytest.mark.parametrize("rows", [False, True])
def test_a_small_input_ends_any_loop(trips, rows):
    check_against_onnxruntime(summing(trips, rows=rows), *filled(2, 0.5, 1, 3))


@pytest.mark.parametrize(
    ("model", "reason"),
    [(summing(rows=True), "a row for each step"), (summing(2**62), "over 10000 steps")],
)
def test_an_end_that_no_plan_can_follow_is_refused(model, reason):
    with pytest.raises(armpy.UnsupportedError, match=f"Loop node .*{reason}.* from 'x'"):
        load(model).run(*filled(SIZE, 1))


def searching(step, trips=5):
    """`step` makes `next` from `state`. The loop goes on while no element of it is negative."""
    return parsed_model(f"""
        (int64[n] x) => (int64[?] y)
        <int64 trips = {{{trips}}}, int64[1] start = {{0}}, int64[3] table = {{1, 2, 3}}> {{
            y = Loop(trips, "", start) <
                body = step (int64 i, bool c, int64[?] state) => (bool more, int64[?] next) {{
                    {step}
                    least = ReduceMin(next)
                    more = GreaterOrEqual(least, start)
                }}>
        }}""")


def test_a_loop_stays_ended_and_reads_no_index_after_its_end(backend):
    links = np.zeros(SIZE, np.int64)
    feeds = []
    for end in (-1, -1000, 7):
        links[:3] = 1, 2, end
        feeds.append({"x": links.copy()})
    check_against_onnxruntime(searching("next = Gather(x, state)"), *feeds, backend=backend)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("v = Gather(x, start) next = Concat<axis = 0>(state, v)", "changes shape"),
        ("v = Gather(x, start) w = Gather(table, i) next = Mul(v, w)", "step 3 fails"),
    ],
)
def test_steps_that_cannot_all_be_taken_need_a_small_input(step, reason):
    check_against_onnxruntime(searching(step), {"x": np.int64([-1, 0])})
    with pytest.raises(armpy.UnsupportedError, match=reason):
        load(searching(step)).run(np.full(SIZE, -1))
