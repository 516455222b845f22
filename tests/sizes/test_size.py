"""A function that is traced on sizes must agree with the same function on plain integers."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy import sizes
from armpy.sizes import FreeSizes, evaluator, example
from armpy.sizes.conditions import Conditions
from armpy.sizes.record import GuardError, Replay, SizesRecord

#: Each step's form for sizes, and its definition. The latter ones leave guards.
STEPS = [
    *((each, each) for each in (operator.add, operator.sub, operator.mul)),
    (sizes.smallest, min),
    (sizes.largest, max),
    (sizes.at_least, lambda a, b: int(a >= b)),
    (sizes.equal, lambda a, b: int(a == b)),
    *(
        (each, each)
        for each in (
            lambda a, b: a // b if b else 7,
            lambda a, b: a % b if b else 7,
            lambda a, b: (a + 1) // 2 - b // -3,
            lambda a, b: a + 1 if a == b else b,
            lambda a, b: abs(a) if a < b else 2 * b,
            lambda a, b: int(a) + b,
            min,
        )
    ),
]
NUMBERS = st.integers(-3, 9)
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 99), st.integers(0, 99)), max_size=7
)
PAIRS = st.tuples(NUMBERS, NUMBERS)


def computed(program, variables, form):
    values = [*variables, 1, 2, 4]
    for step, first, second in program:
        values.append(step[form](values[first % len(values)], values[second % len(values)]))
    return tuple(values)


def traced(program, examples):
    free = FreeSizes()
    variables = [free.add_variable(name, value) for name, value in zip("ab", examples, strict=True)]
    free.input_count = 2
    return free, computed(program, variables, 0)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(PROGRAMS, PAIRS)
def test_all_that_pass_the_guards_get_the_right_values(program, examples):
    free, results = traced(program, examples)
    conditions, evaluate = Conditions(free), evaluator(results)
    assert example(results) == computed(program, examples, 1)
    assert conditions.admit(examples, {})
    for values in np.ndindex(13, 13):
        if conditions.admit(values := (values[0] - 3, values[1] - 3), {}):
            assert evaluate(values) == computed(program, values, 1)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(PROGRAMS, PAIRS, PAIRS)
def test_a_record_gives_the_same_guards_and_values(program, examples, others):
    free, results = traced(program, examples)
    replay, twin = Replay(SizesRecord.of(free)), FreeSizes()
    replay.variables = list(map(twin.add_variable, "ab", others))
    if Conditions(free).admit(others, {}):
        replay.require_guards(0)
        assert example(replay.resized(results)) == computed(program, others, 1)
    else:
        with pytest.raises(GuardError):
            replay.require_guards(0)


def test_usual_shape_arithmetic_leaves_no_guard():
    free = FreeSizes()
    batch, width = free.add_size("batch", 2), free.add_size("width", 9)
    assert batch * width * 12 // (batch * 4) == 3 * width
    assert ((width + 1) // 2 + 1) // 2 == (width + 3) // 4
    assert sizes.smallest(sizes.largest(width, 0), width) is width
    assert free.describe_guards() == ["1 <= batch", "1 <= width"]


@pytest.mark.parametrize("use", [int, range, np.zeros, float, lambda n: n / 2, lambda n: n * 0.5])
def test_whatever_takes_the_value_pins_it(use):
    free = FreeSizes()
    use(free.add_size("n", 5))
    assert free.describe_guards() == ["n = 5"]


def test_a_reading_gives_new_sizes_and_is_held_to_the_rest():
    free = FreeSizes()
    rows = free.add_size("rows", 5)
    free.input_count = 1
    count = free.add_variable("count", 2)
    free.add_reading((count, rows + 1), "count")
    assert count <= rows
    conditions = Conditions(free)
    admitted = [conditions.admit([7], {"count": each}) for each in ((7, 8), (8, 8), (7, 6), (7,))]
    assert admitted == [True, False, False, False]
