"""Optional values, against ONNX Runtime."""

import numpy as np
import pytest

import armpy
from support.onnx_models import check_against_onnxruntime, load, parsed_model

X = np.float32([1, -2])


@pytest.mark.parametrize("opset", [16, 18])
def test_an_optional_input_and_output(opset):
    model = parsed_model(
        """(float[n] x, optional(float[n]) bias) => (float[n] y, optional(float[n]) positive)
        <float zero = {0}> {
            has = OptionalHasElement(bias)
            y = If(has) <
                then_branch = yes () => (float[n] a) { b = OptionalGetElement(bias) a = Add(x, b) },
                else_branch = no () => (float[n] c) { c = Neg(x) }>
            sum = ReduceSum<keepdims = 0>(y)
            above = Greater(sum, zero)
            positive = If(above) <
                then_branch = yes () => (optional(float[n]) d) { d = Optional(y) },
                else_branch = no () => (optional(float[n]) e) { e = Optional<type = float[n]>() }>
        }""",
        opset,
    )
    feeds = [{"x": x, "bias": bias} for x in (X, -X, X[:1]) for bias in (None, x * 2)]
    check_against_onnxruntime(model, *feeds, {"x": X})


def test_an_optional_sequence_may_be_absent_or_empty():
    model = parsed_model("""
        (optional(seq(float[n])) x) => (optional(seq(float[n])) y, bool has) {
            y = Identity(x)
            has = OptionalHasElement(x)
        }""")
    session = load(model)
    assert session.run({"x": None}) == {"y": None, "has": False}
    assert session.run([]) == {"y": [], "has": True}
    np.testing.assert_array_equal(session.run([X, X])["y"], [X, X])


def test_an_absent_value_has_no_element():
    session = load(
        parsed_model("(optional(float[2]) x) => (float[2] y) {y = OptionalGetElement(x)}")
    )
    with pytest.raises(armpy.ModelError, match="'y': the optional value is absent"):
        session.run({"x": None})
    np.testing.assert_array_equal(session.run(X)["y"], X)
