import numpy as np
import pytest
from onnx import helper

import armpy
from armpy import layers
from armpy.analysis import Tolerance, compare, observe
from armpy.analysis.differences import measure
from support.backends import faulty_backend
from support.onnx_models import make_graph, make_model, value_info

X = np.random.default_rng(0).standard_normal((1, 2, 4, 6), np.float32)
WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2, 1, 1)
SUMS = np.einsum("nchw,fc->nfhw", X, WEIGHTS[..., 0, 0])
POOLED = np.maximum(SUMS, 0).reshape(1, 3, 2, 2, 3, 2).max((3, 5))
NODES = [
    helper.make_node("Conv", ["x", "w"], ["sums"], "conv"),
    helper.make_node("Relu", ["sums"], ["positive"], "relu"),
    helper.make_node(
        "MaxPool", ["positive"], ["pooled"], "pool", kernel_shape=[2, 2], strides=[2, 2]
    ),
    helper.make_node("Neg", ["pooled"], ["y"], "negate"),
]
GRAPH = make_graph(NODES, [value_info("x", X.shape)], initializers={"w": WEIGHTS})
MODEL = make_model(GRAPH).SerializeToString()


def test_a_callback_sees_each_layer_in_the_models_layout():
    seen = []
    outputs = observe(MODEL, X, seen.append, ["CpuRef"])
    assert [(x.layer, x.kind, x.tensor) for x in seen] == [
        (n.name, n.op_type, *n.output) for n in NODES
    ]
    np.testing.assert_allclose(seen[0].values, SUMS, atol=1e-5)
    assert list(outputs) == ["y"]
    np.testing.assert_allclose(outputs["y"], -POOLED, atol=1e-5)


def test_the_first_faulty_layer_is_named():
    result = compare(MODEL, [faulty_backend(layers.Pooling2dDescriptor)])
    assert not result
    assert [bool(each.problem) for each in result.layers] == [False, False, True, True]
    assert (result.first_divergence.layer, result.first_divergence.error) == (
        "pool",
        pytest.approx(1),
    )
    assert compare(MODEL, [faulty_backend(layers.Pooling2dDescriptor)], tolerance=Tolerance(atol=2))


def test_a_fault_in_a_fused_layer_shows_in_the_outputs():
    result = compare(MODEL, [faulty_backend(layers.FusedDescriptor)])
    assert not any(each.problem for each in result.layers)
    assert result.first_divergence.layer == "y"


def test_a_fault_that_needs_state_shows_in_the_second_run():
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((2, 2), "float32"))
    total = network.add_state("total", np.zeros((2, 2), np.float32))
    with network.named("product"):
        network.add_output("y", total @ x)
    with network.named("add"):
        network.add_output("total", total + x)
    result = compare(network, [faulty_backend(layers.BatchMatMulDescriptor, lambda y: 2 * y)])
    assert (result.run, result.first_divergence.layer) == (2, "product")


@pytest.mark.parametrize("key", ["y", "out:y", "negate"])
def test_stored_values_go_by_output_tensor_or_layer(key):
    stored = {"in:x": X, key: -POOLED, "sums": SUMS, "pool": POOLED}
    assert compare(MODEL, ["CpuRef"], reference=stored)
    result = compare(MODEL, ["CpuRef"], reference={**stored, "sums": SUMS + 1, key: POOLED})
    assert result.first_divergence.layer == "conv"


@pytest.mark.parametrize(
    ("reference", "message"),
    [("CpuRef", "with itself"), ({"in:x": X}, "no output"), ({"typo": X}, "named 'typo'")],
)
def test_a_comparison_of_nothing_is_refused(reference, message):
    with pytest.raises(armpy.ArmpyError, match=message):
        compare(MODEL, ["CpuRef"], reference=reference)


@pytest.mark.parametrize(
    ("actual", "expected", "tolerance", "passes"),
    [
        (np.float32([np.nan]), np.float32([1]), {"equal_nan": True}, False),
        (np.float32([np.nan]), np.float32([np.nan]), {}, False),
        (np.float32([np.nan]), np.float32([np.nan]), {"equal_nan": True}, True),
        (np.float32([np.inf, 1]), np.float32([np.inf, 1]), {}, True),
        (np.float32([np.inf, 2]), np.float32([np.inf, 1]), {}, False),
        (np.float32([100, 0.05]), np.float64([100, 0]), {}, True),
        (np.int8([-1]), np.int8([0]), {}, True),
        (np.int8([-1]), np.int8([0]), {"steps": 0}, False),
        (np.int8([-128]), np.int8([127]), {"steps": 254}, False),
        (np.int64([2**62]), np.int64([2**62 + 1]), {}, False),
        (np.array(True), np.array(False), {}, False),
        (np.float32([1]), np.float32([[1]]), {}, False),
        (np.int8([1]), np.float32([1]), {}, False),
        (np.float32([1]), np.array(["1"]), {}, False),
        (np.float32([]), np.float32([]), {}, True),
    ],
)
def test_tolerances(actual, expected, tolerance, passes):
    *_, problem = measure(actual, expected, Tolerance(**tolerance), quantized=False)
    assert (not problem) == passes


def test_a_tolerance_of_nan_is_refused():
    with pytest.raises(armpy.InputError, match="rtol"):
        Tolerance(rtol=float("nan"))
