import numpy as np
import pytest

import armpy
from armpy.layers import RandomUniformDescriptor
from armpy_layer_tests.operands import FLOATS


def spanning_layer(dtype):
    return RandomUniformDescriptor((10_007,), -0.3, 2.5, seed=5, output_type=dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_values_fill_their_range(backend, dtype):
    values = armpy.run_layer(spanning_layer(dtype), backend=backend)
    assert values.dtype.type(-0.3) <= values.min() < values.max() < 2.5
    assert values.astype(float).mean() == pytest.approx(1.1, abs=0.03)


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_bits_are_the_same_on_every_backend(opencl, dtype):
    cpu, gpu = (armpy.run_layer(spanning_layer(dtype), backend=each) for each in ("CpuRef", opencl))
    assert gpu.tobytes() == cpu.tobytes()


def test_random_values_run_in_a_network(backend):
    network, layer = armpy.Network(), RandomUniformDescriptor((5,), seed=1234567)
    x = network.add_input("x", armpy.TensorInfo((5,)))
    network.add_output("y", x + network.add_layer(layer)[0])
    with armpy.load(network, backends=[backend]) as session:
        first = session.run(np.zeros(5, np.float32))["y"][0]
    assert first == (6457827717110365317 >> 40) / 2**24  # SplitMix64's published first value
