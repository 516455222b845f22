from types import SimpleNamespace

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy_opencl.cl_api import cl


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


ONES = {"x": np.ones((300, 64), np.float32), "rows": [0, 1]}


@pytest.mark.parametrize("single_launch", [True, False])
def test_a_failed_or_interrupted_run_gives_nothing_and_spares_the_next(
    opencl, single_launch, monkeypatch
):
    enqueue, outcome = cl.enqueue_nd_range_kernel, ""

    def unreliable(*arguments):
        if outcome == "fail":
            return SimpleNamespace(command_execution_status=-5)
        return enqueue(*arguments)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", unreliable)
    network, weights = deep_network()
    session = armpy.load(network, opencl, {opencl: {"single_launch": single_launch}})
    expected = np.ones((2, 64)) @ np.linalg.matrix_power(weights.astype(float), 7)
    session.run(ONES)
    outcome = "fail"
    with pytest.raises(armpy.DeviceError, match="status -5"):
        session.run(ONES)
    outcome = ""

    [stage] = session._latest.stages
    start = stage.run

    def interrupted():
        start()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stage, "run", interrupted)
        session.run(ONES | {"rows": [0, 300]})
    np.testing.assert_allclose(session.run(ONES)["y"], expected, atol=1e-4)
