"""Convolutions and matrix products whose sizes leave partial tiles and several tasks."""

import numpy as np

import armpy

PAD = ((1, 2), (2, 0))
# input shape, weights shape, fields
CONVOLUTIONS = {
    "general": ((2, 19, 23, 67), (70, 3, 2, 67), {"padding": PAD, "dilation": (2, 3)}),
    "shallow": ((2, 21, 17, 3), (70, 3, 5, 3), {"padding": PAD, "stride": (2, 3)}),
    "grouped": ((1, 9, 11, 21), (210, 1, 1, 7), {"groups": 3}),
    "depthwise": ((2, 13, 30, 37), (37, 3, 3, 1), {"groups": 37, "padding": PAD, "stride": 2}),
    "dilated_depthwise": (
        (2, 19, 210, 21),
        (21, 5, 4, 1),
        {"groups": 21, "padding": ((9, 4), (2, 7)), "stride": (2, 1), "dilation": (4, 3)},
    ),
    "wide_depthwise": ((1, 3, 40, 5), (10, 2, 11, 1), {"groups": 5, "padding": PAD}),
}
MORE_CONVOLUTIONS = {"aligned": ((2, 9, 11, 20), (128, 3, 3, 20), {"padding": PAD})}
MATRICES = {"batched": ((3, 41, 67), (2, 1, 67, 70)), "row": ((1, 1028), (1028, 70))}
# input type, weights type, zero points
ARITHMETIC = {
    "float": ("float32", "float32", None),
    "int8": ("int8", "int8", (-7, 0)),
    "uint8": ("uint8", "uint8", (131, 90)),
}


def random_values(shape, dtype, seed):
    generator = np.random.default_rng(seed)
    if dtype == "float32":
        return generator.standard_normal(shape, np.float32)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_matches_reference(backend, descriptor, x, weights):
    """Runs the layer with a bias, a residual and a ReLU after it, and returns the plan."""
    network = armpy.Network()
    sums = network.add_input("x", armpy.TensorInfo(x.shape, x.dtype)).apply(descriptor, weights)
    bias = random_values(sums.shape[-1:], sums.dtype, 2) // 4
    residual = random_values(sums.shape, sums.dtype, 3) // 4
    network.add_output("y", np.maximum(sums + bias + residual, 0))
    plan = armpy.optimize(network, [backend])
    session = armpy.load(plan)
    assert len(session.placement) == 1
    actual, expected = session.run(x)["y"], armpy.load(network, "CpuRef").run(x)["y"]
    tolerance = 1e-5 * expected.max() if sums.dtype.is_float else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    return plan
