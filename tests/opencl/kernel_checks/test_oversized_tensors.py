"""What is too large for the device is refused with the reason, or gets a leaner kernel."""

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.errors import UnsupportedError
from support.opencl_limits import RANDOM, floats, limited


def load(build, x, backends):
    network = armpy.Network()
    network.add_output("y", build(network.add_input("x", armpy.TensorInfo(x.shape, x.dtype))))
    return armpy.load(network, backends)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ("largest_allocation=1000", "allocates at most 1,000 bytes"),
        ("argument_bytes=16", "bytes of arguments"),
    ],
)
def test_what_cannot_fit_is_refused(opencl, limits, message):
    x, backend = floats(3, 100), limited(opencl, limits)
    with pytest.raises(UnsupportedError, match=message):
        armpy.run_layer(layers.SoftmaxDescriptor(), x, backend=backend)
    expected = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(1, keepdims=True)
    result = armpy.run_layer(layers.SoftmaxDescriptor(), x, backend=[backend, "CpuRef"])
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    session = load(lambda x: x.apply(layers.SoftmaxDescriptor()), x, [backend, "CpuRef"])
    np.testing.assert_allclose(session.run(x)["y"], expected, rtol=1e-5)
    assert message in session.placement[0].reason


def test_a_view_of_too_large_a_tensor_goes_to_the_next_backend(opencl):
    x, backend = floats(1, 3, 100), limited(opencl, "largest_allocation=1000")
    session = load(lambda x: x.transpose(1, 0, 2), x, [backend, "CpuRef"])
    np.testing.assert_array_equal(session.run(x)["y"], x.transpose(1, 0, 2))


def test_weights_that_are_too_large_once_packed_are_a_reason(opencl):
    """One filter of 4,000 bytes is padded to a vector of four."""
    x, weights = floats(1, 1000), floats(1000, 1)
    backend = limited(opencl, "largest_allocation=10000", "cpu")
    inputs = [armpy.TensorInfo(x.shape), armpy.TensorInfo(weights.shape, constant=True)]
    info = armpy.WorkloadInfo(inputs, [armpy.TensorInfo((1, 1))])
    assert "at most 10,000 bytes" in backend.why_unsupported(layers.BatchMatMulDescriptor(), info)
    session = load(lambda x: x @ weights, x, [backend, "CpuRef"])
    np.testing.assert_allclose(session.run(x)["y"], x.astype(float) @ weights, atol=1e-4)


def test_a_convolution_stays_direct_where_winograds_buffers_are_too_large(opencl):
    x, weights = floats(1, 58, 58, 64), floats(64, 3, 3, 64)

    def scheduled(limits):
        backend = limited(opencl, limits, "cpu")
        network = armpy.Network()
        image = network.add_input("x", armpy.TensorInfo(x.shape))
        network.add_output("y", image.apply(layers.Convolution2dDescriptor(), weights))
        [stage] = armpy.optimize(network, backend).stages
        return " ".join(layer.descriptor.kind for layer in stage.network.layers), stage.memory

    assert "Winograd" in scheduled("")[0]
    kinds, memory = scheduled("largest_allocation=1000000")
    assert "Winograd" not in kinds
    assert max(memory.arenas) <= 1000000


def test_integer_sums_count_against_the_largest_allocation_only_if_they_are_stored(opencl):
    x = RANDOM.integers(-9, 9, (400, 2), np.int8)
    weights = RANDOM.integers(-9, 9, (2, 16), np.int8)

    def backends_of(finish):
        network = armpy.Network()
        rows = network.add_input("x", armpy.TensorInfo(x.shape, x.dtype))
        sums = rows.apply(layers.BatchMatMulDescriptor(zero_points=(0, 0)), weights)
        network.add_output("y", finish(sums))
        plan = armpy.optimize(network, [limited(opencl, "largest_allocation=10000"), "CpuRef"])
        return {each.backend for each in plan.placement}

    assert backends_of(lambda sums: (sums >> 1).cast("int8")) == {opencl}
    assert backends_of(lambda sums: sums >> 1) == {"CpuRef"}
