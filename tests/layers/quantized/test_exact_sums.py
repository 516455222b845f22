"""Quantised layers that work from exact integer sums: norms, variances and interpolation."""

import functools

import numpy as np
import pytest

import armpy
from armpy import Quantization, TensorInfo, layers

X = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 40, 40, 64)).astype(np.int16)
SCALE, ZERO = np.float32(1 / 4500), 11
REAL = (X - float(ZERO)) * float(SCALE)


def window_sums(x, axis, size):
    """The sum of an odd window around each element, which stops at the edges."""
    places = np.arange(x.shape[axis])
    return along(abs(places[:, None] - places) <= size // 2, x, axis)


def along(matrix, x, axis):
    return np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)


def instance_normalization(x):
    mean, variance = x.mean((1, 2), keepdims=True), x.var((1, 2), keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-12) * 1.3 + 0.2


def l2_pooling(x):
    squares, counts = (window_sums(window_sums(v, 1, 3), 2, 3) for v in (x**2, np.ones_like(x)))
    return np.sqrt(squares / counts)


def linear_resize(x):
    for axis, new in ((1, 53), (2, 47)):
        old = x.shape[axis]
        positions = np.minimum(np.arange(new) * old / new, old - 1)
        x = along(np.maximum(1 - abs(positions[:, None] - np.arange(old)), 0), x, axis)
    return x


REDUCTIONS = {
    "l1": lambda x: abs(x).sum(3),
    "l2": lambda x: np.sqrt((x**2).sum(3)),
    "sum_square": lambda x: (x**2).sum(3),
    "variance": lambda x: x.var(3),
    "std": lambda x: x.std(3),
    "log_sum_exp": lambda x: np.log(np.exp(x).sum(3)),
}
#: Each layer, with its definition in float64.
LAYERS = {
    "l2_normalization": (
        layers.L2NormalizationDescriptor(),
        lambda x: x / np.sqrt((x**2).sum(3, keepdims=True)),
    ),
    "rms": (
        layers.LayerNormalizationDescriptor(rms=True),
        lambda x: x / np.sqrt((x**2).mean(3, keepdims=True) + 1e-5),
    ),
    "instance": (layers.InstanceNormalizationDescriptor(1.3, 0.2), instance_normalization),
    "local_response": (
        layers.NormalizationDescriptor(5, 0.1, 0.75),
        lambda x: x / (1 + 0.1 * window_sums(x**2, 3, 5)) ** 0.75,
    ),
    "l2_pooling": (layers.Pooling2dDescriptor("l2", (3, 3), padding=((1, 1), (1, 1))), l2_pooling),
    "resize": (layers.ResizeDescriptor((53, 47), "linear"), linear_resize),
    **{name: (layers.ReduceDescriptor(name, (3,)), each) for name, each in REDUCTIONS.items()},
}


@functools.cache
def run(name, backend):
    """The stored result, and the real one in the same steps, which nearly fill an int16."""
    layer, definition = LAYERS[name]
    expected = definition(REAL)
    step = np.float32(abs(expected).max() / 32_000)
    network = armpy.Network()
    x = network.add_input("x", TensorInfo(X.shape, "int16", Quantization(SCALE, ZERO)))
    like = TensorInfo(expected.shape, "int16", Quantization(step))
    network.add_output("y", x.apply(layer, output=like))
    with armpy.load(network, backends=[backend]) as session:
        return session.run(X)["y"], expected / step


@pytest.mark.parametrize("name", LAYERS)
def test_within_a_step_of_the_real_result(name, backend):
    actual, expected = run(name, backend)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1)


@pytest.mark.parametrize("name", LAYERS)
def test_the_same_bits_on_every_backend(name, opencl):
    np.testing.assert_array_equal(run(name, opencl)[0], run(name, "CpuRef")[0])
