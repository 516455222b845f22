"""float16 storage: what shrinks, what stays float32, and how near CpuRef's the results are."""

import numpy as np
import pytest

import armpy
from armpy import layers

RANDOM = np.random.default_rng(0)
SAME = ((1, 1), (1, 1))


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def weights(*shape):
    return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def network_of(build, x):
    network = armpy.Network()
    network.add_output("y", build(network.add_input("x", armpy.TensorInfo(x.shape, x.dtype))))
    return network


def planned(network, precision, **options):
    options |= {"precision": precision, "single_launch": False}
    return armpy.optimize(network, ["GpuAcc"], {"GpuAcc": options})


def run(model, x, backends=None):
    with armpy.load(model, backends) as session:
        return session.run({"x": x})["y"]


def weight_bytes(plan):
    return sum(
        x.info.nbytes for one in plan.stages[0].network.layers for x in one.inputs if x.constant
    )


def image_network(x):
    x = x.map(lambda v: v * 0.5).apply(
        layers.Convolution2dDescriptor(padding=SAME), weights(50, 3, 3, 3)
    )
    x = x.map(lambda v, bias: np.maximum(v + bias, 0), normal(50))
    x = x + x.apply(layers.Convolution2dDescriptor(padding=SAME), weights(50, 3, 3, 50))
    x = x.apply(layers.Convolution2dDescriptor(padding=SAME, groups=50), weights(50, 3, 3, 1))
    x = x.apply(layers.Pooling2dDescriptor(algorithm="max", window=(2, 2), stride=(2, 2)))
    x = x.apply(layers.ResizeDescriptor(size=(13, 13), method="linear"))
    x = x.reshape(-1, 50).apply(layers.LayerNormalizationDescriptor(), normal(50), normal(50))
    x = (x @ x.transpose(1, 0) * 0.02).apply(layers.SoftmaxDescriptor()) @ x
    return (x @ weights(50, 70)).mean([0])


@pytest.mark.long
@pytest.mark.parametrize(
    "options", [{}, {"schedule": "cpu", "target": "portable128"}, {"schedule": "gpu"}], ids=str
)
def test_memory_halves_and_results_are_near(opencl, options):
    x = normal(1, 22, 22, 3)
    network = network_of(image_network, x)
    full, half = (planned(network, each, **options) for each in ("float32", "float16"))
    assert weight_bytes(half) < 0.52 * weight_bytes(full)
    expected = run(network, x, ["CpuRef"])
    np.testing.assert_allclose(run(half, x), expected, atol=2**-8 * np.abs(expected).max())

    # Winograd's intermediates stay float32, and would be the largest tensors here.
    full, half = (
        planned(network, each, winograd=False, **options) for each in ("float32", "float16")
    )
    assert half.arena_bytes < 0.55 * full.arena_bytes


def masked_softmax(x):
    mask = np.where(np.arange(32) < 16, 0, np.finfo(np.float32).min).astype(np.float32)
    return (x @ weights(32, 32) + mask[:, None]).apply(layers.SoftmaxDescriptor())


def root_of_squares(x):
    return ((x * 1000) ** 2).sum([1]).map(np.sqrt)


def large_weights(x):
    return (x @ (weights(32, 32) * 1e7)) @ (weights(32, 32) * 1e-9)


def wide_integers(x):
    return ((x * 1e6).cast("int32").cast("float32") @ weights(32, 32)) @ weights(32, 32)


@pytest.mark.parametrize("build", [masked_softmax, root_of_squares, large_weights, wide_integers])
def test_values_beyond_float16_stay_float32(opencl, build):
    x = normal(32, 32)
    network = network_of(build, x)
    expected = run(network, x, ["CpuRef"])
    actual = run(planned(network, "float16"), x)
    np.testing.assert_allclose(actual, expected, atol=2**-9 * np.abs(expected).max())


def test_a_tiny_number_that_guards_a_division_is_kept(opencl):
    def masked_mean(x):
        count = np.maximum(x.sum([1], keep_dims=True), 1e-9)
        return x / count.apply(layers.TileDescriptor((1, 4))) + count

    x = np.float32([[0, 0, 0, 0], [1, 1, 0, 0]])
    found = run(planned(network_of(masked_mean, x), "float16"), x)
    np.testing.assert_allclose(found, [[1e-9] * 4, [2.5, 2.5, 2, 2]], rtol=1e-3)


def test_what_becomes_an_integer_is_not_rounded_first(opencl):
    x = np.arange(4001, 4065, dtype=np.float32).reshape(8, 8)
    network = network_of(lambda x: (x + 1).max([1]).cast("int32"), x)
    np.testing.assert_array_equal(run(planned(network, "float16"), x), x[:, -1] + 1)


def test_an_unknown_precision_is_refused(opencl):
    with pytest.raises(armpy.BackendError, match="float32 or float16, not 'int4'"):
        planned(network_of(lambda x: x + 1, normal(2)), "int4")
