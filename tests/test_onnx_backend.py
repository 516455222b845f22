import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

import armpy
from support.onnx_models import node_model

A, B = np.float32([1, 2]), np.float32([5, 7])


def test_inputs_and_outputs_go_by_order_or_by_name():
    model, named = node_model("Sub", 17, A, B)
    prepared = armpy.onnx_backend.prepare(model, backends=["CpuRef"])
    np.testing.assert_array_equal(prepared.run([A, B])["y0"], [-4, -5])
    np.testing.assert_array_equal(prepared.run(named)[0], [-4, -5])
    with pytest.raises(armpy.InputError, match="1 are given"):
        prepared.run(A)


def test_run_node():
    node = helper.make_node("Greater", ["a", "b"], ["y"])
    [y] = armpy.onnx_backend.run_node(node, [B, A * 4], backends=["CpuRef"])
    np.testing.assert_array_equal(y, [True, False])


def test_compatibility():
    model, refused = (node_model(kind, 17, A)[0] for kind in ("Relu", "StringNormalizer"))
    assert armpy.onnx_backend.is_compatible(model, backends=["CpuRef"])
    assert not armpy.onnx_backend.is_compatible(model, "CUDA")
    assert not armpy.onnx_backend.is_compatible(refused, backends=["CpuRef"])


def test_importing_armpy_leaves_onnx_out():
    code = "import sys, armpy; assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
