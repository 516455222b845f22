import numpy as np
import pytest

import armpy
from armpy import layers


def deep_network():
    """Enough launches, coarse and fine, to run as one; the last is checked on the device."""
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((300, 64)))
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32) / 8
    for _ in range(7):
        x = (x @ weights)[::-1]
    rows = network.add_input("rows", armpy.TensorInfo((2,), "int32"))
    network.add_output("y", x.apply(layers.GatherDescriptor(), rows))
    return network, weights


@pytest.mark.parametrize("single_launch", [True, False])
def test_every_run_computes_afresh_also_after_a_fault(opencl, single_launch):
    network, weights = deep_network()
    session = armpy.load(network, opencl, {opencl: {"single_launch": single_launch}})
    for seed in range(20):
        x = np.random.default_rng(seed).standard_normal((300, 64), np.float32)
        if seed == 10:
            with pytest.raises(armpy.InputError, match="out of range"):
                session.run({"x": x, "rows": [0, 300]})
        expected = (x @ np.linalg.matrix_power(weights.astype(float), 7))[::-1][[seed, -1]]
        np.testing.assert_allclose(
            session.run({"x": x, "rows": [seed, -1]})["y"], expected, atol=1e-4
        )
