import pytest

from armpy import ModelError
from armpy.formats.common.signatures import OperatorFunction


def example(x: str, bias: str | None = None, *others: str, axis: int): ...


def test_an_input_may_be_omitted_if_its_annotation_allows_none():
    OperatorFunction(example).check_call(["x", None, "other"], {"axis": 0})


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {"axis": 0}, "do not fit.*'x'"),
        (["x"], {}, "do not fit.*'axis'"),
        ([None], {"axis": 0}, "input x is missing"),
        (["x", "bias", None], {"axis": 0}, "input others is missing"),
        (["x"], {"axis": None}, "option axis is missing"),
    ],
)
def test_what_does_not_fit_is_named(inputs, options, message):
    with pytest.raises(ModelError, match=message):
        OperatorFunction(example).check_call(inputs, options)
