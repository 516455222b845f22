import numpy as np
import onnx
import pytest
from onnx import helper

import armpy
from armpy import layers
from armpy.analysis import Tolerance, compare, observe
from armpy.analysis.differences import measure
from support.backends import SoftmaxOnly, faulty_backend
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


def test_an_option_at_its_default_makes_no_other_backend(opencl):
    with pytest.raises(armpy.BackendError, match="with itself"):
        compare(MODEL, [opencl], {opencl: {"winograd": "true"}}, reference=opencl)


def parsed(text):
    header = '<ir_version: 8, opset_import: ["": 17]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


@pytest.mark.parametrize("keys", [("y", "out:y"), ("out:y", "y"), ("negate", "y")])
def test_two_keys_for_one_tensor_must_not_differ(keys):
    wrong, right = keys
    stored = {"in:x": X, wrong: POOLED, right: -POOLED}
    with pytest.raises(armpy.InputError, match="both stand for 'y'"):
        compare(MODEL, ["CpuRef"], reference=stored)
    assert compare(MODEL, ["CpuRef"], reference={**stored, wrong: -POOLED})


def test_an_output_that_the_reference_lacks_does_not_pass():
    result = compare(MODEL, ["CpuRef"], reference={"in:x": X, "sums": SUMS})
    assert (bool(result), result.first_divergence.layer) == (False, "y")
    assert "unchecked" in result.first_divergence.problem


def test_given_inputs_leave_the_other_stored_ones():
    model = parsed("g (float[1] a, float[1] b) => (float[1] y) { y = Add(a, b) }")
    stored = {"in:a": [0.0], "in:b": [5.0], "y": [7.0]}
    assert compare(model, ["CpuRef"], reference=stored, inputs={"a": [2.0]})


def test_the_last_resort_is_checked_only_by_name(monkeypatch):
    only = [armpy.BackendStatus("CpuRef", armpy.get_backend("CpuRef"))]
    monkeypatch.setattr("armpy.backend.registry.backend_statuses", lambda: only)
    with pytest.raises(armpy.BackendError, match="no device to check"):
        compare(MODEL, reference={"in:x": X, "y": -POOLED})


@pytest.mark.parametrize("reference", ["CpuRef", {"in:x": X, "y": -POOLED}], ids=["id", "stored"])
def test_a_backend_that_runs_no_layer_does_not_pass(reference):
    with pytest.raises(armpy.BackendError, match="SoftmaxOnly runs no layer"):
        compare(MODEL, [SoftmaxOnly(), "CpuRef"], reference=reference)


@pytest.mark.parametrize(
    ("node", "passes"),
    [
        ("q = QuantizeLinear(x, one)", True),
        ("q, scale, zero = DynamicQuantizeLinear(x)", True),
        ("q = Cast<to = 2>(x)", False),
    ],
)
def test_only_quantised_bytes_may_be_a_step_off(node, passes):
    model = parsed(
        f"g (float[3] x) => (uint8[3] y) <float one = {{1}}> {{ {node} y = Transpose(q) }}"
    )
    stored = {"in:x": [0.0, 7, 255], "y": np.uint8([0, 8, 255])}
    assert bool(compare(model, ["CpuRef"], reference=stored)) == passes


def test_a_quantised_mask_is_exact():
    assert measure(np.uint8([0, 1]), np.uint8([1, 0]), Tolerance(), quantized=True)[2]
    assert not measure(np.uint8([0, 9]), np.uint8([1, 8]), Tolerance(), quantized=True)[2]


@pytest.mark.parametrize(
    ("actual", "expected", "tolerance", "passes"),
    [
        (np.float32([np.nan]), np.float32([1]), {"equal_nan": True}, False),
        (np.float32([np.nan]), np.float32([np.nan]), {}, False),
        (np.float32([np.nan]), np.float32([np.nan]), {"equal_nan": True}, True),
        (np.float32([np.inf, 1]), np.float32([np.inf, 1]), {}, True),
        (np.float32([np.inf, 2]), np.float32([np.inf, 1]), {}, False),
        (np.float32([50, 0.02]), np.float64([50, 0]), {}, True),
        (np.float32([1, 2, 3, -1e9]), np.float32([900, -500, 7, -1e9]), {}, False),
        (np.float32([1, 2.1, *[-1e4] * 9]), np.float32([1, 2, *[-1e4] * 9]), {}, False),
        (np.float32([108, 3, 0, *[-9999] * 5]), np.float32([101, 12, 4, *[-9999] * 5]), {}, False),
        (np.float32([0.01, 0.02, *[-100] * 5]), np.float32([0.09, -0.05, *[-100] * 5]), {}, False),
        (np.float32([1.01, *[1] * 9, 50, 60, 70]), np.float32([*[1] * 10, 50, 60, 70]), {}, False),
        (np.float32([0, 5, -1e9]), np.float32([0, 0, -1e9]), {}, False),
        (np.float32([0.1, 0.21, 0.3, 25]), np.float32([0.1, 0.2, 0.3, 25]), {}, False),
        (np.float32([1, 2, -1.0001e9]), np.float32([1, 2, -1e9]), {}, True),
        (np.float16([1026]), np.float16([1024]), {}, True),
        (np.float16([1028]), np.float16([1024]), {}, False),
        (np.uint8([0, 1, 1]), np.uint8([1, 0, 0]), {}, False),
        (np.uint8([4, 8, 20]), np.uint8([3, 7, 19]), {}, False),
        (np.int8([-1]), np.int8([0]), {"steps": 1}, True),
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
