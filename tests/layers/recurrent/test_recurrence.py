import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.analysis.operation_counts import count_operations
from armpy_layer_tests import Status, run_case
from armpy_layer_tests.cases.recurrent import lstm, recurrence
from armpy_reference import ReferenceBackend


class WithoutLoops(ReferenceBackend):
    """Has only the layers of the first release."""

    id = "WithoutLoops"
    workloads = {
        kind: workload
        for kind, workload in ReferenceBackend.workloads.items()
        if kind is not layers.RecurrenceDescriptor
    }


@pytest.mark.parametrize("case", [*recurrence.cases(), *lstm.cases()], ids=lambda case: case.name)
def test_a_backend_without_the_layer_gets_it_unrolled(case):
    result = run_case(case, WithoutLoops())
    assert result.status is Status.PASSED, result


def running_sum(steps):
    add = layers.StepLayer(layers.ElementwiseDescriptor(lambda x, total: total + x), (0, 1))
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((steps, 1, 1, 1), "int32"))
    layer = layers.RecurrenceDescriptor([add], (2,))
    network.add_output("y", network.add_layer(layer, x, np.zeros((1, 1, 1), np.int32))[1])
    return network


def test_a_sequence_too_long_to_unroll_goes_to_the_next_backend():
    network = running_sum(10_001)
    with pytest.raises(armpy.UnsupportedError, match="no workload for Recurrence"):
        armpy.optimize(network, [WithoutLoops()])
    session = armpy.load(network, backends=[WithoutLoops(), "CpuRef"])
    y = session.run(np.ones((10_001, 1, 1, 1), np.int32))["y"]
    np.testing.assert_array_equal(y.ravel(), np.arange(1, 10_002))


def test_the_products_of_every_step_are_counted():
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((3, 20_000, 7)))
    operands = [np.zeros(shape, np.float32) for shape in [(3, 5), (3, 5), (20, 7), (20, 5), (20,)]]
    network.add_layer(layers.UnidirectionalSequenceLstmDescriptor(), x, *operands)
    assert count_operations(network.layers).multiply_adds == 3 * 20_000 * 20 * (7 + 5)
