"""Storing int8 activations as uint8 changes no result."""

import numpy as np
import pytest

import armpy
from armpy import DataType, layers
from armpy_opencl.schedule.choices import Choice, problem_key, split_product
from armpy_opencl.schedule.cpu.unsigned_activations import store_unsigned
from support.products import random_values

CHANNELS = 20
IMAGE = random_values((1, 6, 7, CHANNELS), "int8", 0)


def like(x, scale, zero):
    return armpy.TensorInfo(x.shape, "int8", armpy.Quantization(scale, zero))


def convolved(x, zero, window=1):
    shape = (CHANNELS, window, window, x.shape[-1])
    scales = np.linspace(0.001, 0.003, CHANNELS) / window
    per_filter = armpy.Quantization(scales, 0, axis=0)
    weights = x.network.add_constant(random_values(shape, "int8", zero + 128), per_filter)
    layer = layers.Convolution2dDescriptor(padding=((window // 2,) * 2,) * 2)
    output = like(x, 0.05, zero).with_shape((*x.shape[:3], CHANNELS))
    return x.apply(layer, weights, output=output)


def residual(x):
    y = convolved(x, -128)
    add = layers.ElementwiseBinaryDescriptor("add")
    return [convolved(y.apply(add, convolved(y, 7, window=3), output=like(y, 0.09, -40)), 3)]


def table(x):
    y = convolved(x, 11)
    z = y.apply(layers.ActivationDescriptor("tanh"), output=like(y, 1 / 128, 0))
    return [convolved(z, 3), convolved(y, 4)]


def copies(x):
    joined = convolved(x, 5).apply(layers.ConcatDescriptor(3), convolved(x, 5, window=3))
    return [convolved(joined.apply(layers.Pooling2dDescriptor("max", (2, 2))), 3)]


def joined_to_an_input(x):
    return [convolved(x.apply(layers.ConcatDescriptor(3), convolved(x, -9)), 3)]


def also_an_output(x):
    return [y := convolved(x, 5), convolved(y, 3)]


def also_averaged(x):
    y = convolved(x, 5)
    return [y.apply(layers.Pooling2dDescriptor("average", (2, 2))), convolved(y, 3)]


def network_of(graph):
    network = armpy.Network()
    for number, y in enumerate(graph(network.add_input("x", like(IMAGE, 0.05, -9)))):
        network.add_output(f"y{number}", y)
    return network


def planned(graph):
    [stage] = armpy.optimize(network_of(graph), "CpuRef").stages
    return stage.network


def products(network):
    return [layer for layer in network.layers if split_product(layer.descriptor)]


def assert_same_results(session, graph):
    expected = armpy.load(network_of(graph), "CpuRef").run(IMAGE)
    for actual, wanted in zip(session.run(IMAGE).values(), expected.values(), strict=True):
        assert len(np.unique(wanted)) > 20
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize(
    ("graph", "unsigned"),
    [
        (residual, 2),
        (table, 2),
        (copies, 1),
        (joined_to_an_input, 0),
        (also_an_output, 0),
        (also_averaged, 0),
    ],
)
def test_products_read_unsigned_bytes_where_all_readers_can(graph, unsigned):
    network = planned(graph)
    store_unsigned(network, {})
    assert sum(layer.inputs[0].dtype is DataType.UINT8 for layer in products(network)) == unsigned
    assert_same_results(armpy.load(network, "CpuRef"), graph)


def test_a_product_keeps_its_tuned_choice():
    def keys():
        return [problem_key(x.descriptor, [y.info for y in x.inputs]) for x in products(network)]

    network, choice = planned(residual), Choice("direct", (0, 1))
    choices = {keys()[1]: choice}
    store_unsigned(network, choices)
    assert [choices.get(key) for key in keys()] == [None, choice, None]


@pytest.mark.parametrize(
    "target", ["avx512", *(pytest.param(x, marks=pytest.mark.long) for x in ("avxvnni", "avx2"))]
)
def test_kernels(opencl, target):
    try:
        backend = armpy.get_backend(opencl, {"schedule": "cpu", "target": target})
    except armpy.BackendError as error:
        pytest.skip(str(error))
    assert_same_results(armpy.load(network_of(residual), [backend]), residual)
