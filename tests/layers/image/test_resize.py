import math

import numpy as np
import pytest

import armpy
from armpy import InvalidLayerError, layers

POISONS = [np.nan, np.inf, 1e30]


@pytest.mark.parametrize("coordinates", ["align_corners", "tf_crop_and_resize"])
def test_a_long_axis_that_keeps_its_size_keeps_its_values(coordinates):
    x = np.arange(5000, dtype=np.float32).reshape(-1, 1)
    layer = layers.ResizeDescriptor((5000, 2), "nearest", coordinates, axes=(0, 1), scales=(1, 2))
    np.testing.assert_array_equal(armpy.run_layer(layer, x, backend="CpuRef"), x.repeat(2, 1))


@pytest.mark.parametrize("poison", POISONS)
@pytest.mark.parametrize(
    ("fields", "size", "reached"),
    [
        # Output i lies at i / 2, and the poison at 3.
        ({"method": "linear"}, 16, [5, 6, 7]),
        ({"method": "cubic"}, 16, [3, 5, 6, 7, 9]),
        # Output i lies at i * 1.6, and reads what is nearer than 1.6.
        ({"method": "linear", "antialias": True}, 5, [1, 2]),
    ],
)
def test_resize_reads_no_pixel_that_has_no_weight(backend, fields, size, reached, poison):
    x = np.zeros(8, np.float32)
    x[3] = poison
    layer = layers.ResizeDescriptor((size,), axes=(0,), **fields)
    assert np.flatnonzero(armpy.run_layer(layer, x, backend=backend)).tolist() == reached


def test_a_scale_that_leaves_nothing_is_refused():
    layer = layers.ResizeDescriptor((1,), "linear", axes=(0,), scales=(1e-30,), antialias=True)
    with pytest.raises(InvalidLayerError, match="leaves nothing"):
        armpy.run_layer(layer, np.ones(4, np.float32), backend="CpuRef")


def test_an_infinite_cubic_coefficient_is_refused():
    with pytest.raises(InvalidLayerError, match="must be finite"):
        layers.ResizeDescriptor((1,), cubic_coefficient=math.inf)
