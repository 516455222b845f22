import numpy as np
import pytest

from armpy_layer_tests.comparison import outside_tolerance, poison_for
from armpy_layer_tests.operands import ALL_TYPES, QINT8, ElementType, random


@pytest.mark.parametrize(
    ("kind", "expected", "close", "far"),
    [
        ("float32", 1000, 1000.005, 1000.02),
        ("float32", 0, 5e-7, 2e-6),
        ("float32", np.inf, np.inf, 3e38),
        ("float32", np.nan, np.nan, 0),
        ("float32", 1, 1, np.nan),
        ("float64", 1, 1 + 1e-13, 1 + 1e-9),
        ("float16", 1024, 1025, 1026),
        ("bfloat16", 128, 129, 130),
        ("int64", 2**60, 2**60, 2**60 + 1),
        (QINT8, 127, 126, 125),
        (QINT8, 127, 127, -128),
    ],
)
def test_tolerance_is_per_element_and_per_type(kind, expected, close, far):
    info = ElementType.of(kind).info((2,))
    actual, wanted = (np.array(x, info.dtype.numpy) for x in ([close, far], [expected] * 2))
    assert outside_tolerance(actual, wanted, info, magnitude=0.1).tolist() == [False, True]


@pytest.mark.parametrize("kind", ALL_TYPES, ids=str)
def test_poison_is_never_within_tolerance(kind):
    operand = random((500,), kind)
    expected = operand.make(np.random.default_rng(0))
    assert outside_tolerance(poison_for(expected), expected, operand.info, magnitude=1).all()
