"""Plans a network once with free sizes, and holds that plan to networks made for other sizes."""

import inspect

import attrs
import numpy as np

import armpy
from armpy import Network
from armpy.backend.single_layer import fold_layer
from armpy.optimizer.assignment import assign_backends
from armpy.optimizer.passes.fusion import fuse
from armpy.optimizer.passes.order import simplify
from armpy.sizes import evaluator, substituted


def optimized(network):
    """The network as CpuRef would run it."""
    backend, result = armpy.get_backend("CpuRef"), network.copy(fold_layer)
    simplify(result)
    assign_backends(result, [backend])
    fuse(result, backend)
    return result


def built(build, sizes, free):
    """The network of `build(network, *sizes)`, which adds inputs and gives one result or more."""
    network = Network()
    if free:
        names = [*inspect.signature(build).parameters][1:]
        names += names[-1:] * len(sizes)
        sizes = map(network.sizes.add_size, names, sizes)
    results = build(network, *sizes)
    for i, result in enumerate(results if isinstance(results, list | tuple) else [results]):
        network.add_output(f"y{i}", result)
    return network


def failed_guards(network, sizes):
    guards = network.sizes.guards()
    values = evaluator(size for size, _ in guards)(sizes)
    return [
        guard.describe(str(size))
        for (size, guard), value in zip(guards, values, strict=True)
        if not guard.admits(value)
    ]


def random_feed(network, seed=0):
    rng, feed = np.random.default_rng(seed), {}
    for name, x in network.inputs.items():
        if x.dtype.is_float:
            values = rng.standard_normal(x.shape)
        elif x.info.quantization:
            values = rng.integers(*x.dtype.limits, x.shape)
        else:  # every axis has these two indices
            values = rng.integers(0 if x.dtype.is_unsigned else -1, 1, x.shape)
        feed[name] = np.asarray(values).astype(x.dtype.numpy)
    return feed


def computed(network, sizes, feed):
    """Run each layer alone, with these values in place of the free sizes."""

    def plain(value):
        return substituted(value, lambda size: evaluator([size])(sizes)[0])

    values = {network.inputs[name]: array for name, array in feed.items()}
    for layer in network.layers:
        arrays = [x.value if x.constant else values[x] for x in layer.inputs]
        infos = [
            [attrs.evolve(plain(x.info), constant=False) for x in ends]
            for ends in (layer.inputs, layer.outputs)
        ]
        results = fold_layer(plain(layer.descriptor), *infos, arrays)
        values.update(zip(layer.outputs, results, strict=True))
    return [x.value if x.constant else values[x] for x in network.outputs.values()]


def has_empty_tensor(network):
    return not all(x.size for layer in network.layers for x in layer.outputs)


def assert_same_results(plan, fixed, sizes, exactly=False):
    """Compare a network that has free sizes with one that was built for these values of them."""
    feed = random_feed(fixed)
    pairs = zip(computed(plan, sizes, feed), computed(optimized(fixed), (), feed), strict=True)
    for actual, expected in pairs:
        if exactly or not armpy.DataType(expected.dtype).is_float:
            np.testing.assert_array_equal(actual, expected, f"sizes {sizes}", strict=True)
        else:
            tolerance = 2e-5 if expected.itemsize > 2 else 2e-2
            pair = (each.astype(np.float64) for each in (actual, expected))
            np.testing.assert_allclose(*pair, tolerance, tolerance, err_msg=f"sizes {sizes}")
            assert actual.shape == expected.shape
