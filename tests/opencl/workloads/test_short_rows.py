"""Softmax and ArgMinMax over a few classes, with rows that leave a partial vector."""

import numpy as np
import pytest

import armpy
from armpy import layers


def with_ties_and_extremes(columns, dtype):
    random = np.random.default_rng(columns)
    x = random.integers(-3, 4, (4133, columns)).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[random.integers(x.size, size=(3, 900)).T.ravel()] = [np.nan, np.inf, -np.inf] * 900
    return x


@pytest.mark.parametrize("columns", [1, 2, 7, 12])
def test_softmax(opencl, columns):
    x = with_ties_and_extremes(columns, np.float32)
    with np.errstate(invalid="ignore"):
        powers = np.exp(0.5 * (x - x.max(1, keepdims=True)).astype(np.float64))
    result = armpy.run_layer(layers.SoftmaxDescriptor(beta=0.5), x, backend=opencl)
    np.testing.assert_allclose(result, powers / powers.sum(1, keepdims=True), 1e-6)


@pytest.mark.parametrize(
    ("function", "select_last", "dtype"),
    [
        ("max", False, np.float32),
        pytest.param("min", True, np.float32, marks=pytest.mark.long),
        pytest.param("max", False, np.uint8, marks=pytest.mark.long),
        pytest.param("max", True, np.int64, marks=pytest.mark.slow),
        pytest.param("min", False, np.float64, marks=pytest.mark.slow),
    ],
)
def test_the_index_of_the_best(opencl, function, select_last, dtype):
    layer = layers.ArgMinMaxDescriptor(function, select_last=select_last, output_type="int64")
    search = getattr(np, f"arg{function}")
    for columns in (1, 2, 21, 40):
        x = with_ties_and_extremes(columns, dtype)
        expected = columns - 1 - search(x[:, ::-1], 1) if select_last else search(x, 1)
        result = armpy.run_layer(layer, x, backend=opencl)
        np.testing.assert_array_equal(result, expected, strict=True)
