import math

import numpy as np
import pytest

from armpy import DataType, InvalidLayerError, result_type
from armpy.expressions import Expression, Step, call, evaluate, inline, trace, typed


def compute(function, *arrays):
    expression = typed(trace(function), tuple(DataType(x.dtype) for x in arrays))
    result = evaluate(expression, arrays, arrays[0].shape)
    assert result.dtype == expression.type_of().numpy
    return result.tolist()


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("int8", "int64", "int8"),
        ("int64", "float16", "float16"),
        ("float16", "float64", "float16"),
        (3, np.zeros(1, "uint8"), "uint8"),
        (0.5, np.zeros(1, "float32"), "float32"),
    ],
)
def test_promotion(left, right, expected):
    assert result_type(left, right) == expected


def test_integer_arithmetic():
    a, b = np.int32([7, -7, 7, -1]), np.int32([2, 2, -2, -3])
    assert compute(lambda a, b: a / b, a, b) == [3, -3, -3, 0]
    assert compute(lambda a, b: a // b, a, b) == [3, -4, -4, 0]
    assert compute(lambda a, b: a % b, a, b) == [1, 1, -1, -1]
    assert compute(np.fmod, a, b) == [1, -1, 1, -1]
    assert compute(np.power, a, b) == [49, 49, 0, -1]
    assert compute(lambda a, index: a + index, a) == [7, -6, 9, 2]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_floats_saturate_into_integers(dtype):
    values, bounds = np.float32([1.9, np.nan, 1e30, -np.inf]), np.iinfo(dtype)
    assert compute(lambda x: x.cast(dtype), values) == [1, 0, bounds.max, bounds.min]


def test_rounding():
    values = np.float32([0.5, 1.5, -2.5, 0.49999997])
    assert compute(np.rint, values) == [0, 2, -2, 0]
    assert compute(lambda x: call("round_away", x), values) == [1, 2, -3, 0]


def test_half_floats_round_after_every_step():
    assert compute(lambda x: x + 1 - x, np.float16([2048])) == [0]


def test_erf_matches_the_standard_library():
    values = np.linspace(-7, 7, 1001)
    expected = [math.erf(x) for x in values]
    np.testing.assert_allclose(compute(lambda x: call("erf", x), values), expected, atol=1e-15)


def test_inlining_keeps_casts():
    narrow = trace(lambda x: x.cast("int8"))
    assert compute(lambda x: inline(narrow, [x]).cast("float32") / 2, np.float32([3.9])) == [1.5]


def test_constants_that_differ_only_in_sign_are_told_apart():
    assert trace(lambda x: x * 0.0) != trace(lambda x: x * -0.0)
    assert trace(lambda x: x * math.nan) == trace(lambda x: x * float("nan"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else 0, "numpy.where"),
        (lambda x: math.exp(x), "NumPy's functions"),
        (lambda x: np.cumsum(x), "numpy.cumsum cannot be traced"),
        (lambda x: x + np.ones(2), "pass a tensor or an array as an argument"),
        (lambda x: x.sum(), "cannot be traced"),
        (lambda x, y: x + y, "on 1 inputs"),
        (lambda x: x << 1, "not defined for float32"),
        ("relu", "pass a lambda"),
    ],
)
def test_what_cannot_be_traced_says_why(function, message):
    with pytest.raises(InvalidLayerError, match=message):
        typed(trace(function, 1), (DataType.FLOAT32,))


@pytest.mark.parametrize(
    "step", [Step("neg", (1,)), Step("system", (0,)), Step("input", value=1), Step("cast", (0,))]
)
def test_malformed_steps_are_refused(step):
    with pytest.raises(InvalidLayerError, match="malformed"):
        Expression((Step("input"), step), 1)


@pytest.mark.parametrize(
    "step",
    [
        Step("constant", value=1),
        Step("constant", value=1, dtype="int8"),
        Step("constant", value="one", dtype=DataType.FLOAT32),
        Step("constant", value=300, dtype=DataType.INT8),
        Step("constant", value=1.5, dtype=DataType.INT8),
        Step("constant", value=math.nan, dtype=DataType.INT64),
        Step("index", dtype=DataType.FLOAT32),
    ],
)
def test_a_source_must_fit_its_type(step):
    with pytest.raises(InvalidLayerError, match="malformed"):
        Expression((step,), 0)


def test_steps_may_be_listed():
    listed = Expression([Step("input"), Step("neg", [0])], 1)
    assert {listed} == {trace(lambda x: -x)}


def test_a_ragged_list_is_no_operand():
    with pytest.raises(InvalidLayerError, match="not on list"):
        trace(lambda x: np.add(x, [[1], [1, 2]]))
