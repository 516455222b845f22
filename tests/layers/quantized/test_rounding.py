"""Each rounding rule against its definition, written in plain NumPy and Python integers."""

from fractions import Fraction

import numpy as np
import pytest

import armpy
from armpy import Quantization, TensorInfo, layers

LEFT, RIGHT, RESULT = Quantization(0.5, 3), Quantization(0.25, -9), Quantization(4, 5)
A, B = np.random.default_rng(0).integers(-30, 30, (2, 24, 24)).astype(np.int8)


def network_of(build):
    network = armpy.Network()
    a = network.add_input("a", TensorInfo(A.shape, "int8", LEFT))
    network.add_output("y", build(a, network.to_tensor(B).labelled(RIGHT)))
    return network


def run(layer, backend, scaling=RESULT):
    like = TensorInfo(A.shape, "int8", scaling)
    network = network_of(lambda a, b: a.apply(layer, b, output=like))
    return armpy.load(network, backends=[backend]).run(A)["y"]


def half_away(x):
    return np.trunc(x + np.copysign(0.5, x))


REAL_A, REAL_B = (A - 3.0) * 0.5, (B + 9.0) * 0.25


@pytest.mark.parametrize(
    ("arithmetic", "rounding"),
    [
        ("nearest", half_away),
        ("tflite", lambda steps: half_away(np.floor(steps * 16 + 0.5) / 16)),
    ],
)
def test_products_round_by_their_arithmetic(arithmetic, rounding, backend):
    actual = run(layers.BatchMatMulDescriptor(arithmetic=arithmetic), backend)
    np.testing.assert_equal(actual, np.clip(rounding(REAL_A @ REAL_B / 4) + 5, -128, 127))


@pytest.mark.parametrize(("name", "function"), [("add", np.add), ("mul", np.multiply)])
def test_nearest_formulas_take_ties_away_from_zero(name, function, backend):
    actual = run(layers.ElementwiseBinaryDescriptor(name, arithmetic="nearest"), backend)
    np.testing.assert_equal(actual, half_away(function(REAL_A, REAL_B) / 4) + 5)


@pytest.mark.parametrize("arithmetic", ["tflite", "nearest"])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_scales_saturate_or_vanish(arithmetic, scale):
    actual = run(layers.BatchMatMulDescriptor(arithmetic=arithmetic), "CpuRef", Quantization(scale))
    expected = [round(Fraction(each) / Fraction(scale)) for each in (REAL_A @ REAL_B).flat]
    assert actual.ravel().tolist() == [min(max(each, -128), 127) for each in expected]


def test_a_product_its_requantisation_and_a_residual_sum_are_one_kernel(opencl):
    def block(a, b):
        product = a.apply(
            layers.BatchMatMulDescriptor(), b, output=TensorInfo(A.shape, "int8", RESULT)
        )
        return product.apply(layers.ElementwiseBinaryDescriptor("add"), a)

    plan = armpy.optimize(network_of(block), [opencl])
    kinds = [layer.descriptor.kind for layer in plan.stages[0].network.layers]
    assert len([kind for kind in kinds if kind != "Reshape"]) == 1, kinds
