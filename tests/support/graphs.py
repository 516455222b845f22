"""Builds small networks, and runs them with and without the optimizer."""

import numpy as np

import armpy
from armpy import Network, TensorInfo
from armpy.backend.single_layer import fold_layer
from armpy.optimizer.passes.order import simplify


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def network_of(function, *inputs):
    """Inputs, given as shapes or infos, are named x0, x1, ... and outputs y0, y1, ..."""
    network = Network()
    infos = [each if isinstance(each, TensorInfo) else TensorInfo(each) for each in inputs]
    results = function(*(network.add_input(f"x{i}", info) for i, info in enumerate(infos)))
    for i, result in enumerate(results if isinstance(results, tuple) else [results]):
        network.add_output(f"y{i}", result)
    return network


def kinds(network):
    return [layer.descriptor.kind for layer in network.layers]


def random_inputs(network):
    return {
        name: (noise(*x.shape, seed=i) * (1 if x.dtype.is_float else 30)).astype(x.dtype.numpy)
        for i, (name, x) in enumerate(network.inputs.items())
    }


def assert_planned_equals_unplanned(network, backends="CpuRef", feeds=None):
    """Compare a session with running each layer alone, as it was written."""
    session = armpy.load(network, backends)
    for feed in feeds or [random_inputs(network)]:
        _assert_unplanned_gives(session.run(feed), network, feed)


def _assert_unplanned_gives(results, network, feed):
    values = {network.inputs[name]: array for name, array in feed.items()}
    for layer in network.layers:
        arrays = [x.value if x.constant else values[x] for x in layer.inputs]
        infos = [[x.info for x in ends] for ends in (layer.inputs, layer.outputs)]
        values.update(zip(layer.outputs, fold_layer(layer.descriptor, *infos, arrays), strict=True))
    for name, actual in results.items():
        expected = values[network.outputs[name]]
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)


def simplified(function, *inputs):
    """The kinds of the layers left by the neutral passes, having checked that results are kept."""
    network = network_of(function, *inputs)
    assert_planned_equals_unplanned(network)
    return [layer.descriptor.kind for layer in simplified_layers(network)]


def simplified_layers(network):
    network = network.copy(fold_layer)
    simplify(network)
    return network.layers
