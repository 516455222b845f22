"""The tiled kernels on every target, at sizes that leave partial tiles and several tasks."""

import numpy as np
import pytest

import armpy
from armpy import layers

PAD = ((1, 2), (2, 0))
# input shape, weights shape, fields
CONVOLUTIONS = {
    "general": ((2, 19, 23, 67), (70, 3, 2, 67), {"padding": PAD, "dilation": (2, 3)}),
    "shallow": ((2, 21, 17, 3), (70, 3, 5, 3), {"padding": PAD, "stride": (2, 3)}),
    "grouped": ((1, 9, 11, 21), (210, 1, 1, 7), {"groups": 3}),
    "depthwise": ((2, 13, 30, 37), (37, 3, 3, 1), {"groups": 37, "padding": PAD, "stride": 2}),
    "wide_depthwise": ((1, 3, 40, 5), (10, 2, 11, 1), {"groups": 5, "padding": PAD}),
}
# input type, weights type, zero points
ARITHMETIC = {
    "float": ("float32", "float32", None),
    "int8": ("int8", "int8", (-7, 0)),
    "uint8": ("uint8", "uint8", (131, 90)),
}


@pytest.fixture(params=["avx512", "avx2", "portable128"])
def gpu_acc(opencl, request):
    try:
        return armpy.get_backend(opencl, {"target": request.param})
    except armpy.BackendError as error:
        pytest.skip(str(error))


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


@pytest.mark.parametrize("arithmetic", ARITHMETIC)
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(gpu_acc, case, arithmetic):
    input_shape, weights_shape, fields = CONVOLUTIONS[case]
    input_type, weights_type, zero_points = ARITHMETIC[arithmetic]
    assert_matches_reference(
        gpu_acc,
        layers.Convolution2dDescriptor(zero_points=zero_points, **fields),
        random_values(input_shape, input_type, 0),
        random_values(weights_shape, weights_type, 1),
    )


@pytest.mark.parametrize("arithmetic", ARITHMETIC)
@pytest.mark.parametrize("weights_shape", [(67, 70), (2, 1, 67, 70)])
def test_matrix_product(gpu_acc, weights_shape, arithmetic):
    input_type, weights_type, zero_points = ARITHMETIC[arithmetic]
    assert_matches_reference(
        gpu_acc,
        layers.BatchMatMulDescriptor(zero_points=zero_points),
        random_values((3, 41, 67), input_type, 0),
        random_values(weights_shape, weights_type, 1),
    )


@pytest.mark.parametrize(("shape", "size"), [((2, 21, 18, 67), 4), ((1, 7, 6, 211), 2)])
def test_winograd(gpu_acc, shape, size):
    x = random_values(shape, "float32", 0)
    weights = random_values((shape[-1] + 3, 3, 3, shape[-1]), "float32", 1)
    plan = assert_matches_reference(
        gpu_acc, layers.Convolution2dDescriptor(padding=PAD), x, weights
    )
    assert plan.stages[0].network.layers[0].descriptor.size == size


def test_winograd_can_be_turned_off(opencl):
    backend = armpy.get_backend(opencl, {"winograd": False})
    x, weights = (random_values(s, "float32", 0) for s in [(2, 21, 18, 67), (70, 3, 3, 67)])
    plan = assert_matches_reference(backend, layers.Convolution2dDescriptor(), x, weights)
    assert [each.descriptor.kind for each in plan.stages[0].network.layers] == ["TiledConvolution"]
