"""Quantised layers with exact sums: near their real results, and alike on every backend."""

import numpy as np
import pytest

import armpy
from armpy import Quantization, TensorInfo, layers

X = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 40, 40, 64)).astype(np.int16)
SCALE, ZERO = np.float32(1 / 4500), 11
REAL = (X - float(ZERO)) * float(SCALE)
REDUCTIONS = ("l1", "l2", "sum_square", "variance", "std", "log_sum_exp")
LAYERS = {
    "l2_normalization": layers.L2NormalizationDescriptor(),
    "rms": layers.LayerNormalizationDescriptor(rms=True),
    "instance": layers.InstanceNormalizationDescriptor(1.3, 0.2),
    "local_response": layers.NormalizationDescriptor(5, 0.1, 0.75),
    "l2_pooling": layers.Pooling2dDescriptor("l2", (3, 3), padding=((1, 1), (1, 1))),
    "resize": layers.ResizeDescriptor((53, 47), "linear"),
    **{name: layers.ReduceDescriptor(name, (3,)) for name in REDUCTIONS},
}


@pytest.mark.parametrize("name", LAYERS)
def test_near_the_real_result_and_alike_on_every_backend(name):
    expected = armpy.run_layer(LAYERS[name], REAL, backend="CpuRef")
    step = np.float32(abs(expected).max() / 32_000)
    network = armpy.Network()
    x = network.add_input("x", TensorInfo(X.shape, "int16", Quantization(SCALE, ZERO)))
    like = TensorInfo(expected.shape, "int16", Quantization(step))
    network.add_output("y", x.apply(LAYERS[name], output=like))
    cpu, gpu = (armpy.load(network, backends=[each]).run(X)["y"] for each in ("CpuRef", "GpuAcc"))
    np.testing.assert_allclose(cpu, expected / step, rtol=0, atol=1)
    np.testing.assert_array_equal(gpu, cpu)
