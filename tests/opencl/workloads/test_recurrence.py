"""The ways in which the schedules cut a recurrence into tasks and launches."""

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy_layer_tests import Status, run_case
from armpy_layer_tests.cases.recurrent.recurrence import rnn_case
from armpy_opencl.workloads.cpu import recurrence as cpu
from armpy_opencl.workloads.gpu import recurrence as gpu


def watch_launches(monkeypatch, workload):
    seen, describe = [], workload.launches

    def launches(self):
        seen[:] = describe(self)
        return list(seen)

    monkeypatch.setattr(workload, "launches", launches)
    return seen


def test_a_long_sequence_takes_several_launches_on_a_gpu(opencl, monkeypatch):
    backend = armpy.get_backend(opencl, {"schedule": "gpu"})
    monkeypatch.setattr(gpu, "_MOST_WAITS", 400)
    launches = watch_launches(monkeypatch, gpu.GpuRecurrenceWorkload)
    result = run_case(rnn_case("long", steps=21, lengths=[21, 3, 20, 0, 11]), backend)
    assert result.status is Status.PASSED, result
    assert 1 < sum(each.tasks > 0 for each in launches) < len(launches)


def test_spare_cores_share_the_products(opencl, monkeypatch):
    """The step has two products, and the second reads the sequence, as helpers then must too."""
    backend = armpy.get_backend(opencl)
    if not backend.device.target.runs_on_host or backend.device.compute_units < 2:
        pytest.skip("it needs two cores of the host")
    monkeypatch.setattr(cpu, "_LEAST_SHARE_BYTES", 1024)
    launches = watch_launches(monkeypatch, cpu.CpuRecurrenceWorkload)
    random, width = np.random.default_rng(0), 150
    first, second = random.uniform(-0.1, 0.1, (2, 1, width, width)).astype(np.float32)
    step = [
        layers.StepLayer(layers.BatchMatMulDescriptor(), (1, 2)),
        layers.StepLayer(layers.BatchMatMulDescriptor(), (0, 3)),
        layers.StepLayer(layers.ElementwiseDescriptor(lambda a, b: np.tanh(a + b)), (4, 5)),
    ]
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((300, 1, 1, width)))
    layer = layers.RecurrenceDescriptor(step, (6,), reverse=(True,))
    state = np.zeros((1, 1, width), np.float32)
    network.add_output("y", network.add_layer(layer, x, state, first, second)[1])
    session = armpy.load(network, backends=[backend])
    for _ in range(3):  # each run must leave the counters as it found them
        values = random.uniform(-1, 1, x.shape).astype(np.float32)
        expected = [state.astype(np.float64)]
        for row in values[::-1]:
            expected.append(np.tanh(expected[-1] @ first + row @ second))
        np.testing.assert_allclose(session.run(values)["y"], expected[:0:-1], atol=1e-5)
    assert launches[0].scalars["members"] > 1
