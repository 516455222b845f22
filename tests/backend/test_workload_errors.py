"""A backend may find out only as it configures a workload that it cannot run the layer."""

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.backend import WorkloadError
from support.backends import Softmax

X, SOFTMAX = np.log(np.float32([1, 3])), [0.25, 0.75]


def failing_backend(names_the_workload=True):
    class Failing(Softmax):
        def configure(self):
            reasons = [(self.queue, "it has no firmware")] if names_the_workload else []
            raise WorkloadError("the device refuses", reasons)

    class Npu(armpy.TableBackend):
        id = "Npu"
        workloads = {layers.SoftmaxDescriptor: Failing}

    return Npu()


def network():
    result = armpy.Network()
    x = result.add_input("x", armpy.TensorInfo((2,)))
    result.add_output("y", x.apply(layers.SoftmaxDescriptor()))
    return result


def test_the_layer_goes_to_the_next_backend(caplog):
    backends = [failing_backend(), "CpuRef"]
    for session in armpy.load(network(), backends), armpy.load(armpy.optimize(network(), backends)):
        np.testing.assert_allclose(session.run(X)["y"], SOFTMAX, rtol=1e-6)
        assert {each.reason for each in session.placement} == {"Npu: it has no firmware"}
    assert "it has no firmware" in caplog.text
    result = armpy.run_layer(layers.SoftmaxDescriptor(), X, backend=backends)
    np.testing.assert_allclose(result, SOFTMAX, rtol=1e-6)


def test_with_no_backend_left_the_error_names_the_cause():
    with pytest.raises(armpy.UnsupportedError, match="Npu: it has no firmware"):
        armpy.load(network(), failing_backend())


def test_an_error_that_names_no_workload_ends_the_load():
    with pytest.raises(WorkloadError, match="the device refuses"):
        armpy.load(network(), [failing_backend(names_the_workload=False), "CpuRef"])


def test_a_load_that_plans_several_times_warns_once(caplog):
    twice, softmax = armpy.Network(), layers.SoftmaxDescriptor()
    x = twice.add_input("x", armpy.TensorInfo((2,)))
    twice.add_output("y", x.apply(softmax).apply(softmax))
    armpy.load(twice, [failing_backend(), "CpuRef"])
    assert [message[:23] for message in caplog.messages] == ["2 of 2 layers fall back"]
