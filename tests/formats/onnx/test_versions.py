"""Versions and attribute values that armpy does not know are refused."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import armpy
from armpy.formats.onnx.versions import NEWEST_IR_VERSION, NEWEST_OPSETS
from support.onnx_models import load, node_model, parsed_model

NEWEST = NEWEST_OPSETS[""]
X = np.float32([-1, 2])


def model_of(node, opset=17, functions=""):
    return parsed_model(f"(float[2] x) => (float[2] y) {{ y = {node}(x) }}", opset, functions)


def test_a_newer_ir_version():
    model = model_of("Relu")
    model.ir_version = NEWEST_IR_VERSION
    assert load(model).run(X)["y"].tolist() == [0, 2]
    model.ir_version += 1
    with pytest.raises(armpy.UnsupportedError, match=f"IR version {NEWEST_IR_VERSION + 1}"):
        load(model)


@pytest.mark.parametrize(
    ("installed", "opset", "problem"),
    [(NEWEST + 5, NEWEST + 1, f"armpy ends at {NEWEST}"), (20, 21, "installed onnx ends at 20")],
)
def test_an_opset_beyond_armpy_or_the_installed_onnx(monkeypatch, installed, opset, problem):
    monkeypatch.setattr(onnx.defs, "onnx_opset_version", lambda: installed)
    function = f'<domain: "local", opset_import: ["": {opset}]> F (a) => (b) {{ b = Relu(a) }}'
    for model in (model_of("Relu", opset), model_of("local.F", 17, function)):
        with pytest.raises(armpy.UnsupportedError, match=problem):
            load(model)


def test_one_node_runs_with_a_newer_onnx(monkeypatch):
    monkeypatch.setattr(onnx.defs, "onnx_opset_version", lambda: NEWEST + 5)
    monkeypatch.setattr(onnx, "IR_VERSION", NEWEST_IR_VERSION + 1)
    [y] = armpy.onnx_backend.run_node(make_node("Relu", ["x"], ["y"]), [X], backends=["CpuRef"])
    assert y.tolist() == [0, 2]


def test_a_newer_version_of_another_domain_matters_where_it_is_used():
    header = '<domain: "local", opset_import: ["com.microsoft": 2]>'
    within = model_of("local.F", 17, f"{header} F (a) => (b) {{ b = com.microsoft.Gelu(a) }}")
    used, unused = model_of("com.microsoft.Gelu"), model_of("Relu")
    used.opset_import[1].version = unused.opset_import[1].version = 2
    for model in (used, within):
        with pytest.raises(armpy.UnsupportedError, match=r"Gelu \(opset 2; armpy ends at 1\)"):
            load(model)
    assert load(unused).run(X)["y"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("kind", "operands", "attribute", "value"),
    [
        ("Resize", [(2,), None, None, [3]], "coordinate_transformation_mode", "new"),
        ("NegativeLogLikelihoodLoss", [(2, 3), [0, 1]], "reduction", "batchmean"),
        ("Attention", [(1, 1, 2, 2)] * 3, "qk_matmul_output_mode", 4),
    ],
)
def test_an_unknown_value_of_an_attribute(kind, operands, attribute, value):
    model, _ = node_model(kind, 23, *operands)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute(attribute, value))
    with pytest.raises(armpy.UnsupportedError, match=f"with {attribute}={value!r}"):
        load(model)
