"""Depthwise convolutions that run together with their neighbours, a band of lines at a time."""

import numpy as np
import pytest

import armpy
from armpy import TensorInfo, layers
from support.products import random_values

SAME = ((1, 1), (1, 1))


@pytest.fixture
def backend(opencl):
    backend = armpy.get_backend(opencl, {"schedule": "cpu"})
    if not backend.device.target.runs_on_host:
        pytest.skip("only the host's processor runs bands")
    return backend


def convolved(x, *shape, **fields):
    """A convolution with a bias. 8-bit sums are scaled back to 8 bits."""
    dtype, zero_points = x.dtype.numpy.name, None if x.dtype.is_float else (7, 0)
    descriptor = layers.Convolution2dDescriptor(zero_points=zero_points, **fields)
    sums = x.apply(descriptor, random_values(shape, dtype, 1))
    if x.dtype.is_float:
        return sums + random_values(shape[:1], dtype, 2)
    return np.clip(
        (sums + random_values(shape[:1], "int16", 2).astype("int32")) >> 9, -99, 99
    ).cast(dtype)


def depthwise(x, window=(3, 3), padding=SAME, **fields):
    channels = x.shape[-1]
    return convolved(x, channels, *window, 1, groups=channels, padding=padding, **fields)


def halving_block(x):
    wide = convolved(x, 148 // x.dtype.itemsize, 2, 2, 5, padding=((1, 0), (0, 1)))
    return convolved(depthwise(wide, stride=2), 7, 1, 1, wide.shape[-1])


def residual_block(x):
    wide = depthwise(convolved(x, 20, 1, 1, 5))
    return convolved(wide, 5, 1, 1, 20) + x


def separable(x):
    wide = depthwise(x, (5, 3), ((5, 2), (0, 3)), dilation=(2, 1))
    return convolved(wide, 9, 1, 1, x.shape[-1])


def run_both(backend, block, x):
    """Compare with CpuRef, and give the roles in each joined layer."""
    network = armpy.Network()
    network.add_output("y", block(network.add_input("x", TensorInfo(x.shape, x.dtype))))
    plan = armpy.optimize(network, [backend])
    actual, expected = armpy.load(plan).run(x)["y"], armpy.load(network, "CpuRef").run(x)["y"]
    tolerance = 1e-5 * expected.max() if x.dtype.kind == "f" else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    return [
        [role for role in ("before", "after") if getattr(layer.descriptor, role)]
        for layer in plan.stages[0].network.layers
        if layer.descriptor.kind == "Bands"
    ]


@pytest.mark.parametrize(
    ("block", "shape", "dtype", "roles"),
    [
        (halving_block, (2, 101, 75, 5), "float32", ["before", "after"]),
        (separable, (2, 103, 131, 21), "float32", ["after"]),
        pytest.param(
            residual_block, (1, 197, 71, 5), "float32", ["before", "after"], marks=pytest.mark.long
        ),
        pytest.param(
            halving_block, (1, 101, 75, 5), "int8", ["before", "after"], marks=pytest.mark.long
        ),
    ],
)
def test_large_images_run_in_bands(backend, block, shape, dtype, roles):
    assert run_both(backend, block, random_values(shape, dtype, 0)) == [roles]


@pytest.mark.long
def test_an_image_that_another_layer_reads_stays_whole(backend):
    def block(x):
        narrow = depthwise(convolved(x, 37, 1, 1, 5), stride=2)
        return convolved(narrow, 37, 1, 1, 37) * narrow

    assert run_both(backend, block, random_values((1, 101, 75, 5), "float32", 0)) == [["before"]]


@pytest.mark.parametrize("shape", [(1, 101, 20, 5), (1, 20, 999, 5), (1, 101, 9999, 5)])
def test_small_low_and_very_wide_images_stay_whole(backend, shape):
    network = armpy.Network()
    network.add_output("y", halving_block(network.add_input("x", TensorInfo(shape))))
    [stage] = armpy.optimize(network, [backend]).stages
    assert "Bands" not in [layer.descriptor.kind for layer in stage.network.layers]
