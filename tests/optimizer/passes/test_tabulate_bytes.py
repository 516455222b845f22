import numpy as np
import pytest

import armpy
from armpy import layers
from support.graphs import kinds

BYTES = np.arange(-128, 128, dtype=np.int8).reshape(4, 64)
SCALE, ZERO = 0.04, 9


def planned(graph):
    """The kinds of the layers that do work, and the result for every byte."""
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((4, 64), "int8", armpy.Quantization(SCALE, ZERO)))
    network.add_output("y", graph(x))
    plan = armpy.optimize(network, "CpuRef")
    work = [kind for kind in kinds(plan.stages[0].network) if kind != "Reshape"]
    return work, armpy.load(plan).run(BYTES)["y"]


def quantized(x, dtype="int8"):
    return x.apply(layers.QuantizeDescriptor(dtype, armpy.Quantization(0.03, 20)))


def steps_of(real, dtype="int8"):
    return np.clip(np.rint(real / 0.03) + 20, *armpy.DataType(dtype).limits)


REAL = (BYTES.astype(np.float64) - ZERO) * SCALE


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_curve_between_quantisations_is_one_look_up(dtype):
    def graph(x):
        real = x.apply(layers.DequantizeDescriptor())
        return quantized(real.reshape(256) * np.tanh(real).reshape(256), dtype)

    work, y = planned(graph)
    assert work == ["Gather"]
    np.testing.assert_array_equal(y, steps_of(REAL * np.tanh(REAL), dtype).ravel())


def test_a_table_takes_in_the_product_with_its_own_input():
    def swish(x):
        gate = armpy.TensorInfo(x.shape, "int8", armpy.Quantization(1 / 256, -128))
        gate = x.apply(layers.ActivationDescriptor("sigmoid"), output=gate)
        result = armpy.TensorInfo(x.shape, "int8", armpy.Quantization(0.03, 20))
        return x.apply(layers.ElementwiseBinaryDescriptor("mul"), gate, output=result)

    work, y = planned(swish)
    assert work == ["Gather"]
    np.testing.assert_allclose(y, steps_of(REAL / (1 + np.exp(-REAL))), rtol=0, atol=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda real: real * 3 + 1,  # cheap
        lambda real: np.tanh(real * np.linspace(0, 1, 64, dtype=np.float32)),
        lambda real: np.tanh(real + real.reshape(4, 1, 64)),
        lambda real: real.map(lambda x, index: np.tanh(x + index)),
    ],
)
def test_other_functions_stay_expressions(function):
    work, _ = planned(lambda x: quantized(function(x.apply(layers.DequantizeDescriptor()))))
    assert set(work) == {"Elementwise"}
