import tracemalloc

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.analysis.operation_counts import count_operations
from armpy_layer_tests import all_cases, run_case
from armpy_layer_tests.cases.products.block_quantized import Matrix
from armpy_reference import ReferenceBackend

LAYERS = (layers.BlockQuantizedMatMulDescriptor, layers.BlockQuantizedGatherDescriptor)


class Expanding(ReferenceBackend):
    workloads = {
        kind: workload
        for kind, workload in ReferenceBackend.workloads.items()
        if kind not in LAYERS
    }


def constants(matrix):
    rng = np.random.default_rng(0)
    return [each.make(rng) for each in matrix.operands()]


def test_the_expansions_pass_the_cases():
    cases = [case for case in all_cases() if isinstance(case.descriptor, LAYERS)]
    results = [run_case(case, Expanding()) for case in cases if "index-" not in case.scenario]
    assert len(results) > 50
    assert [str(result) for result in results if not result] == []


def test_the_reference_never_holds_the_widened_weights():
    network = armpy.Network()
    codes, scales = map(network.add_constant, constants(Matrix(units=8192, depth=1024)))
    token = network.add_input("token", armpy.TensorInfo((1,), "int32"))
    x = token.apply(layers.BlockQuantizedGatherDescriptor(), codes, scales)
    network.add_output("y", x.apply(layers.BlockQuantizedMatMulDescriptor(), codes, scales))
    tracemalloc.start()
    try:
        armpy.load(network, ["CpuRef"]).run([7])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8192 * 1024 * 4 / 2


@pytest.mark.parametrize("zero_points", [None, "uint8"])
def test_a_bias_and_a_residual_are_fused_into_the_product(zero_points):
    matrix, rng = Matrix(units=128, zero_points=zero_points), np.random.default_rng(1)
    parts, bias, values = constants(matrix), *rng.normal(size=(2, 128)).astype(np.float32)
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((1, 1, 128)))
    network.add_output("y", x + x.apply(layers.BlockQuantizedMatMulDescriptor(), *parts, bias))
    plan = armpy.optimize(network, ["CpuRef"])
    assert [layer.descriptor.kind for layer in plan.stages[0].network.layers] == ["Fused"]
    expected = values + matrix.weights(*parts) @ values + bias
    y = armpy.load(plan).run(values.reshape(1, 1, 128))["y"]
    np.testing.assert_allclose(y[0, 0], expected, atol=1e-5)


def test_the_product_counts_each_weight_once_for_each_row():
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((2, 3, 101)))
    x.apply(layers.BlockQuantizedMatMulDescriptor(), *constants(Matrix(units=35, depth=101)))
    assert count_operations(network.layers).multiply_adds == 6 * 101 * 35
