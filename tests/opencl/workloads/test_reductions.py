"""Reductions and pooling: their accuracy, and what they do with NaN, overflow and padding."""

import itertools

import numpy as np
import pytest

import armpy
from armpy import layers


def reduced(backend, operation, x):
    return armpy.run_layer(layers.ReduceDescriptor(operation, (1,)), x, backend=backend)


@pytest.mark.parametrize(
    "shape", [(1, 2_000_003, 1), (2, 100_001, 3), (700, 21, 1), (2, 49, 333), (2, 4201, 67)]
)
def test_sums_keep_their_digits(opencl, shape):
    x = np.random.default_rng(0).uniform(0.1, 0.11, shape).astype(np.float32)
    np.testing.assert_allclose(reduced(opencl, "sum", x), x.sum(1, np.float64), rtol=5e-7)


@pytest.mark.parametrize("inner", [1, 5])
def test_an_infinite_sum_stays_infinite(opencl, inner):
    x = np.ones((1, 1000, inner), np.float32)
    x[0, 3] = np.inf
    np.testing.assert_array_equal(reduced(opencl, "sum", x), np.full((1, inner), np.inf))


@pytest.mark.parametrize("inner", [1, 5])
def test_max_keeps_a_nan_from_any_place_in_its_own_row(opencl, inner):
    x = -np.random.default_rng(0).uniform(1, 2, (74, 37, inner)).astype(np.float32)
    x[2 * np.arange(37), np.arange(37)] = np.nan
    np.testing.assert_array_equal(reduced(opencl, "max", x), x.max(1))


def test_integer_products_wrap(opencl):
    x = np.random.default_rng(0).integers(-999, 999, (3, 41), np.int16) | 1
    np.testing.assert_array_equal(reduced(opencl, "prod", x), x.prod(1, np.int16), strict=True)


@pytest.mark.parametrize(
    ("algorithm", "dtype", "channels"), [("max", np.float32, 128), ("sum", np.int8, 19)]
)
def test_pooling_skips_the_padding(opencl, algorithm, dtype, channels):
    x = np.random.default_rng(0).integers(-128, 0, (2, 6, 41, channels)).astype(dtype)
    layer = layers.Pooling2dDescriptor(algorithm, (3, 2), (2, 1), ((1, 1), (2, 0)), (1, 2))
    expected = np.empty((2, 3, 41, channels))
    for row, column in itertools.product(range(3), range(41)):
        cells = x[:, max(2 * row - 1, 0) : 2 * row + 2, column - 2 * (column > 1) : column + 1 : 2]
        expected[:, row, column] = getattr(np, algorithm)(cells.astype(np.float64), (1, 2))
    np.testing.assert_array_equal(armpy.run_layer(layer, x, backend=opencl), expected)
