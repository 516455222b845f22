"""The importer's frame: graphs, functions, stored tensors, and what is refused."""

import contextlib

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper
from onnx.helper import make_node

import armpy
from armpy.formats.onnx import OnnxModel
from armpy.network import Network
from support.onnx_cases import MATRIX, check_graph
from support.onnx_models import check_against_onnxruntime, load, make_graph, make_model, value_info
from support.shared_models import check_model

X = np.linspace(-2, 2, 6, dtype=np.float32).reshape(2, 3)


def weighted_model():
    nodes = [make_node("Mul", ["x", "w"], ["y"], "weigh")]
    return make_model(make_graph(nodes, [value_info("x", ["n", 3])], initializers={"w": X[0]}))


@pytest.mark.parametrize(
    "name",
    [
        "mnist_cnn_opset8",
        "ppocr_v3_text_det_opset15",
        "super_resolution_opset10",
        "ultraface_rfb_opset9",
        "yunet_dynamic_opset11",
    ],
)
def test_real_models(models, name):
    check_model(models / f"{name}.onnx", "CpuRef")


def test_a_real_model_on_opencl(models, opencl):
    check_model(models / "mnist_cnn_opset8.onnx", opencl)


def test_unsorted_nodes_with_shape_arithmetic_and_free_sizes():
    nodes = [
        make_node("Reshape", ["positive", "shape"], ["y"]),
        make_node("Concat", ["rest", "batch"], ["shape"], axis=0),
        make_node("Shape", ["x"], ["batch"], end=1),
        make_node("Relu", ["x"], ["positive"], "rectify"),
    ]
    graph = make_graph(nodes, [value_info("x", ["n", None])], initializers={"rest": [-1]})
    session = check_against_onnxruntime(make_model(graph), {"x": X}, {"x": X.T.copy()})
    assert session.inputs["x"].shape == ("n", "?")
    assert {each.name for each in session.placement} - {"y"} == {"rectify"}


def test_an_initializer_listed_as_an_input_may_be_overridden():
    model = weighted_model()
    model.graph.input.append(value_info("w", [3]))
    session = check_against_onnxruntime(model, {"x": X}, {"x": X, "w": X[1]}, {"x": X})
    assert list(session.inputs) == ["x"]


def test_builds_share_their_weights():
    model = OnnxModel(weighted_model().SerializeToString(), None)
    weights = []
    for batch in (1, 2):
        network = Network()
        model.build(network, {"x": network.add_input("x", armpy.TensorInfo((batch, 3)))})
        weights.append(network.layers[0].inputs[1].constant)
    assert weights[0] is weights[1] is not None


def test_outputs_may_be_inputs_and_initializers():
    graph = make_graph([], ["x"], ["x", "w"], {"w": X[0]})
    outputs = load(make_model(graph)).run(X)
    assert [each.tolist() for each in outputs.values()] == [X.tolist(), X[0].tolist()]


def test_a_sparse_initializer():
    model = make_model(make_graph([make_node("Add", ["x", "w"], ["y"])], ["x"]))
    values = helper.make_tensor("w", TensorProto.FLOAT, [2], [5, 7])
    indices = helper.make_tensor("at", TensorProto.INT64, [2, 2], [0, 1, 1, 2])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    np.testing.assert_array_equal(load(model).run(X)["y"], X + np.float32([[0, 5, 0], [0, 0, 7]]))


def branching_model(condition, inputs):
    then, otherwise = (
        make_graph([make_node(kind, ["late"], [kind])], outputs=[kind]) for kind in ("Neg", "Exp")
    )
    choice = make_node("If", ["c"], ["y"], "choose", then_branch=then, else_branch=otherwise)
    return make_model(make_graph([choice, *condition, make_node("Abs", ["x"], ["late"])], inputs))


def test_if_follows_an_input():
    model = branching_model([], ["x", value_info("c", [], bool)])
    check_against_onnxruntime(model, *({"x": X, "c": np.array(c)} for c in (True, False, True)))


def test_if_follows_computed_data():
    condition = [make_node("ReduceMax", ["x"], ["top"]), make_node("IsNaN", ["top"], ["c"])]
    check_against_onnxruntime(branching_model(condition, ["x"]), {"x": X}, {"x": X * np.nan})


def function(name, nodes, inputs=("a",), **attributes):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, ["b"], nodes, opsets, **attributes)


def test_local_functions_with_defaults_and_omitted_inputs():
    leak = make_node("LeakyRelu", ["a"], ["t"])
    leak.attribute.add(name="alpha", type=AttributeProto.FLOAT, ref_attr_name="slope")
    inner = function(
        "Inner",
        [leak, make_node("Clip", ["t", "low"], ["b"])],
        ["a", "low"],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    outer = function("Outer", [make_node("Inner", ["a"], ["b"], domain="local", slope=3.0)])
    nodes = [
        make_node("Outer", ["x"], ["t"], domain="local"),
        make_node("Inner", ["t", "floor"], ["y"], domain="local"),
    ]
    graph = make_graph(nodes, ["x"], initializers={"floor": np.float32(-2)})
    found = load(make_model(graph, functions=[inner, outer])).run(X)["y"]
    np.testing.assert_allclose(found, np.where(X < 0, np.maximum(1.5 * X, -2), X), rtol=1e-6)


def test_a_recursive_function_is_refused():
    again = function("Again", [make_node("Again", ["a"], ["b"], domain="local")])
    graph = make_graph([make_node("Again", ["x"], ["y"], domain="local")], ["x"])
    with pytest.raises(armpy.ModelError, match="call themselves"):
        load(make_model(graph, functions=[again]))


def test_everything_unsupported_is_listed_at_load():
    branch = make_graph([make_node("Hidden", ["e"], ["h"])], outputs=["h"])
    nodes = [
        make_node("Mystery", ["x"], ["a"], "first", domain="vendor"),
        make_node("Relu", ["a"], ["b"], slope=2.0),
        make_node("Pad", ["b", "x"], ["c"], mode="mirror"),
        make_node("Cast", ["c"], ["d"], to=TensorProto.STRING),
        make_node("StringNormalizer", ["d"], ["e"]),
        make_node("If", ["e"], ["y"], then_branch=branch, else_branch=branch),
        make_node("Unused", ["x"], ["z"]),
    ]
    with pytest.raises(armpy.UnsupportedError) as caught:
        load(make_model(make_graph(nodes, ["x"])))
    message = str(caught.value)
    for part in ("vendor.Mystery", "'first'", "'slope'", "'mirror'", "string", "Normal", "Hidden"):
        assert part in message
    assert "Unused" not in message


@pytest.mark.parametrize(
    ("edges", "problem"),
    [
        ([("ghost", "y")], "'ghost', which nothing defines"),
        ([("x", "t")], "'y', which nothing defines"),
        ([("x", "y"), ("x", "y")], "defined twice"),
        ([("y", "t"), ("t", "y")], "depends on itself"),
    ],
)
def test_an_inconsistent_graph(edges, problem):
    nodes = [make_node("Relu", [source], [target]) for source, target in edges]
    with pytest.raises(armpy.ModelError, match=problem):
        load(make_model(make_graph(nodes, ["x"])))


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"raw_data": bytes(8)}, "does not fit"),
        ({"raw_data": bytes(13)}, "does not fit"),
        ({"raw_data": bytes(16)}, "does not fit"),
        ({"float_data": [1]}, "does not fit"),
        ({"int64_data": [1, 2, 3]}, "does not fit"),
        ({"raw_data": bytes(12), "dims": [-1]}, "negative size"),
        ({"raw_data": bytes(12), "data_type": 0}, "no element type"),
    ],
)
def test_a_damaged_initializer(fields, problem):
    model = weighted_model()
    fields = {"name": "w", "data_type": TensorProto.FLOAT, "dims": [3], **fields}
    model.graph.initializer[0].CopyFrom(TensorProto(**fields))
    with pytest.raises(armpy.ModelError, match=f"'w' is damaged: .*{problem}"):
        load(model)


TWINS = [function("Twin", [make_node(kind, ["a"], ["b"])]) for kind in ("Relu", "Neg")]
ALPHA = helper.make_attribute("alpha", 1.0)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda m: m.graph.input.append(value_info("x")), "two inputs share"),
        (lambda m: m.graph.input.append(value_info("w", [3], np.int64)), "'w' is declared int64"),
        (lambda m: m.graph.output[0].type.tensor_type.ClearField("elem_type"), "'y' has no type"),
        (lambda m: m.graph.node.append(make_node("Neg", ["y"], ["w"])), "'w' is defined twice"),
        (lambda m: m.graph.node[0].attribute.extend([ALPHA] * 2), "attribute is given twice"),
        (lambda m: m.functions.extend(TWINS), "'Twin' is defined twice"),
        (lambda m: m.ClearField("opset_import"), "which opset"),
    ],
)
def test_an_inconsistent_model(damage, problem):
    model = weighted_model()
    damage(model)
    with pytest.raises(armpy.ModelError, match=problem):
        load(model)


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "problem"),
    [
        ("FusedMatMul", ["x", ""], {}, "input b is missing"),
        ("FusedMatMul", ["x"], {}, "missing a required argument"),
        ("QLinearConcat", ["x", "x", "", "", ""], {"axis": 0}, "input operands is missing"),
        ("QuickGelu", ["x"], {"alpha": [1.0, 2.0, 3.0]}, "'alpha' has the wrong type"),
    ],
)
def test_an_inconsistent_node_without_a_schema(kind, inputs, attributes, problem):
    node = make_node(kind, inputs, ["y"], domain="com.microsoft", **attributes)
    with pytest.raises(armpy.ModelError, match=problem):
        load(make_model(make_graph([node], ["x"]))).run(X)


def test_the_backend_interface_refuses_bad_arguments():
    backend, relu = armpy.onnx_backend, make_node("Relu", ["x"], ["y"])
    for bad in ([[1], [1, 2]], np.zeros(1, "datetime64[s]")):
        with pytest.raises(armpy.InputError, match="no tensor"):
            backend.run_node(relu, [bad], backends=["CpuRef"])
    with pytest.raises(armpy.ModelError, match="outputs_info"):
        backend.run_node(make_node("Gelu", ["x"], ["y"], domain="com.microsoft"), [X])
    with pytest.raises(armpy.ModelError, match="ModelProto"):
        backend.prepare("model.onnx")


def test_any_damaged_byte_gives_a_result_or_an_armpy_error():
    nodes = [
        make_node("Conv", ["x", "w"], ["c"], "conv", pads=[1, 1], auto_pad="NOTSET"),
        make_node("Softsign", ["c"], ["y"]),
    ]
    weights = {"w": np.ones((1, 1, 2), np.float32)}
    graph = make_graph(nodes, [value_info("x", ["n", 1, 3])], initializers=weights)
    content = make_model(graph, 18).SerializeToString()
    for position, byte in enumerate(content):
        with pytest.raises(armpy.ModelError):
            armpy.load(content[:position], backends=["CpuRef"])
        for changed in (0, byte ^ 1, byte ^ 8, 0xFF):
            damaged = content[:position] + bytes([changed]) + content[position + 1 :]
            with contextlib.suppress(armpy.ArmpyError):
                armpy.load(damaged, backends=["CpuRef"]).run(X[:, None])


def test_an_unused_initializer_may_have_any_type():
    check_graph([make_node("Relu", ["x"], ["y"])], {"x": MATRIX}, labels=np.array(["cat"], object))
