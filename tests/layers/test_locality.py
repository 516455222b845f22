"""An output depends only on the inputs that its definition reads."""

import numpy as np
import pytest

import armpy
from armpy import layers

POISONS = [np.nan, np.inf, 1e30]


@pytest.mark.parametrize("poison", POISONS)
@pytest.mark.parametrize(
    ("layer", "shape", "reached"),
    [
        (layers.CumSumDescriptor(exclusive=True), (6,), [4, 5]),
        (layers.CumSumDescriptor(exclusive=True, reverse=True), (6,), [0, 1, 2]),
        (layers.NormalizationDescriptor(3), (1, 6), [2, 3, 4]),
        (layers.Pooling2dDescriptor("average", (1, 2), dilation=(1, 2)), (1, 1, 6, 1), [1, 3]),
        (layers.Pooling3dDescriptor("l2", (2, 1, 1)), (1, 6, 1, 1, 1), [2, 3]),
    ],
)
def test_sums_along_an_axis_change_only_where_they_read(backend, layer, shape, reached, poison):
    x = np.arange(1, 7, dtype=np.float32).reshape(shape)
    clean = armpy.run_layer(layer, x, backend=backend)
    x.flat[3] = poison
    changed = armpy.run_layer(layer, x, backend=backend) != clean
    assert np.flatnonzero(changed).tolist() == reached
