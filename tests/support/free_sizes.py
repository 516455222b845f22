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
    try:
        values = evaluator(size for size, _ in guards)(sizes)
    except ZeroDivisionError:
        return ["a divisor is not 0"]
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


def replayed(source, sizes, free):
    """The same layers, on inputs whose distinct sizes are replaced, from the smallest on."""
    originals = distinct_sizes(source)

    def build(network, *size):
        replacements, twins = dict(zip(originals, size, strict=True)), {}
        for name, x in source.inputs.items():
            shape = [replacements[each] for each in x.shape]
            twins[x] = network.add_input(name, attrs.evolve(x.info, shape=shape))

        def twin(x):
            return network.share_constant(x.constant, x.info) if x.constant else twins[x]

        for layer in source.layers:
            inputs = [twin(x) for x in layer.inputs]
            inferred = layer.descriptor.resolve_outputs([x.info for x in inputs])
            outputs = [
                attrs.evolve(x.info, shape=info.shape)
                for x, info in zip(layer.outputs, inferred, strict=True)
            ]
            results = network.add_layer(layer.descriptor, *inputs, outputs=outputs)
            twins.update(zip(layer.outputs, results, strict=True))
        return [twin(x) for x in source.outputs.values()]

    return built(build, sizes, free)


def distinct_sizes(network):
    return sorted({size for x in network.inputs.values() for size in x.shape})


def check_other_sizes(source):
    """Free a network's input sizes, and try the plan on others that its layers' own checks allow.

    Returns:
        How many others were tried.
    """
    if has_empty_tensor(source):
        return 0
    example = distinct_sizes(source)
    network = replayed(source, example, free=True)
    changed = (
        [*example[:i], new, *example[i + 1 :]]
        for i, size in enumerate(example)
        for new in {1, size + 1, 2 * size + 2} - {size}
    )
    allowed = (sizes for sizes in changed if not failed_guards(network, sizes))
    others = [(sizes, replayed(source, sizes, free=False)) for sizes in allowed]
    others = [(sizes, fixed) for sizes, fixed in others if not has_empty_tensor(fixed)]
    plan = optimized(network)
    for sizes, fixed in others:
        assert failed_guards(plan, sizes) == [], f"planned for {example}, run on {sizes}"
        assert_same_results(plan, fixed, sizes)
    return len(others)
