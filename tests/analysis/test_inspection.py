import pickle
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import armpy
from armpy.analysis import inspect
from support.backends import SoftmaxOnly
from support.onnx_models import make_graph, make_model, node_model, parsed_model, value_info
from support.tflite_builder import ModelBuilder

DIGITS = Path(__file__).parents[2] / "docs/examples/digits.onnx"


def test_a_model_is_described_without_making_a_workload(backend, monkeypatch):
    inspect(DIGITS, [backend], shapes={"image": (1, 1, 8, 8)})  # a new driver is checked once
    monkeypatch.delattr(armpy.IWorkload, "__init__")
    report = inspect(DIGITS, [backend], shapes={"image": (2, 1, 8, 8)})
    assert report.outputs["probabilities"].shape == (2, 10)
    assert (report.operators["Conv"], report.operators["Gemm"], report.missing) == (2, 1, [])
    assert report.parameters == 16 * 10 + 32 * (16 * 9 + 1) + 10 * 513
    assert report.operations == 2 * 2 * (64 * 16 * 9 + 64 * 32 * 16 * 9 + 512 * 10)
    assert report.weight_bytes >= 4 * report.parameters
    assert report.activation_bytes >= 4 * 2 * 64 * 32


@pytest.mark.parametrize(
    ("kind", "shapes", "attributes", "count"),
    [
        ("Conv", [(1, 4, 5, 5), (6, 2, 3, 3)], {"group": 2}, 6 * 9 * 2 * 9),
        ("Conv", [(1, 2, 3, 3, 3), (4, 2, 2, 2, 2)], {}, 4 * 8 * 2 * 8),
        ("ConvTranspose", [(1, 2, 3, 3), (2, 4, 3, 3)], {"strides": [2, 2]}, 2 * 9 * 4 * 9),
        ("Gemm", [(3, 2), (3, 5)], {"transA": 1}, 2 * 3 * 5),
        ("Relu", [(3,)], {}, 0),
    ],
)
def test_multiply_adds(kind, shapes, attributes, count):
    model, _ = node_model(kind, 17, *shapes, **attributes)
    assert inspect(model.SerializeToString(), ["CpuRef"]).multiply_adds == count


def test_placement_has_reasons_and_refused_layers_are_missing():
    shapes = {"image": (1, 1, 8, 8)}
    first = inspect(DIGITS, [SoftmaxOnly(), "CpuRef"], shapes=shapes).placement[1]
    assert first.backend == "CpuRef"
    assert first.reason.startswith("SoftmaxOnly: ")
    assert "Convolution2d" in inspect(DIGITS, [SoftmaxOnly()], shapes=shapes).missing[0]


def test_all_that_an_onnx_model_lacks_is_listed_and_names_stay_text():
    nodes = [
        helper.make_node("Warp", ["x"], ["t"], 'a"]; b [\n\\N&lt;', domain="acme"),
        helper.make_node("Relu", ["t"], ["y"]),
    ]
    model = make_model(make_graph(nodes, [value_info("x", ["n"])])).SerializeToString()
    report = inspect(model, ["CpuRef"])
    assert report.operators == {"acme.Warp": 1, "Relu": 1}
    assert "acme.Warp" in report.missing[0]
    assert r'label="acme.Warp\na\"]; b [\\n\\N&amp;lt;"];' in report.to_dot()
    assert report.to_dot().count("->") == 3
    with pytest.raises(armpy.UnsupportedError) as refusal:
        armpy.load(model)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def test_a_tflite_model_with_a_custom_operator_is_described():
    builder, values = ModelBuilder(), np.zeros(3, np.float32)
    inputs, y = [builder.input(values, name="x"), builder.constant(values)], builder.tensor((3,))
    builder.operator("Warp", inputs, [y], custom_options=b"")
    report = inspect(builder.finish(y), ["CpuRef"])
    assert (list(report.inputs), report.operators, report.parameters) == (["x"], {"Warp": 1}, 3)
    assert report.missing == ["support for custom operator 'Warp'"]


def test_values_that_decide_a_shape_can_be_given():
    nodes = [helper.make_node("Reshape", ["x", "to"], ["y"])]
    inputs = [value_info("x", [6]), value_info("to", [2], np.int64)]
    model = make_model(make_graph(nodes, inputs)).SerializeToString()
    assert all(type(size) is str for size in inspect(model, ["CpuRef"]).outputs["y"].shape)
    assert inspect(model, ["CpuRef"], inputs={"to": [2, 3]}).outputs["y"].shape == (2, 3)


def test_free_sizes_are_shown_as_expressions_and_chosen_ones_as_numbers():
    model = parsed_model("""(float[n, 1, w] x, float[m] z) => (float[a, b, c] y, float[d] k) {
        y = MaxPool <kernel_shape = [2], strides = [2]> (x)
        k = Concat <axis = 0> (z, z)
    }""").SerializeToString()
    report = inspect(model, ["CpuRef"])
    assert [str(x) for x in report.outputs.values()] == ["float32[n, 1, w//2]", "float32[2*m]"]
    report = inspect(model, ["CpuRef"], shapes={"x": (3, 1, 9)}, outputs=["y"])
    assert (report.outputs["y"].shape, report.example["x"], report.missing) == (
        (3, 1, 4),
        (3, 1, 9),
        [],
    )


def test_an_axis_that_an_input_chooses_needs_its_value():
    model = parsed_model(
        "(float[6] x, int64[1] axis) => (float[a, b] y) { y = Unsqueeze(x, axis) }"
    )
    assert "input values" in inspect(model.SerializeToString(), ["CpuRef"]).missing[0]


def test_a_network_is_described_by_its_layers():
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((2, 3), "float32"))
    network.add_output("y", x @ np.ones((3, 4), np.float32))
    report = inspect(network, ["CpuRef"])
    assert (report.operators, report.parameters) == ({"BatchMatMul": 1}, 12)
    assert report.to_dot().count("->") == 2
