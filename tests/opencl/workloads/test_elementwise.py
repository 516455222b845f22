"""Broadcasts whose rows are shorter than a vector or end within one, over several tasks."""

import numpy as np
import pytest

import armpy
from armpy import layers

LINE = layers.ElementwiseDescriptor(lambda x, a, b: x * a + b)


@pytest.mark.parametrize(
    ("factor", "term"),
    [((-1,), ()), ((67, 1), (-1,)), ((5, 1, -1), (5, 67, -1))],
    ids=["across rows", "by row", "by image"],
)
def test_rows_of_any_length(opencl, factor, term):
    random = np.random.default_rng(0)
    for channels in (2, 3, 7, 15, 16, 21):
        x, a, b = (
            random.integers(-99, 99, [channels if size < 0 else size for size in shape], np.int32)
            for shape in ((5, 67, -1), factor, term)
        )
        result = armpy.run_layer(LINE, x, a, b, backend=opencl)
        np.testing.assert_array_equal(result, x * a + b, strict=True)
