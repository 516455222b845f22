import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "docs/examples"
SPLIT_RUN = """
import sys, numpy as np, armpy
x = np.random.default_rng(0).random((2, 1, 8, 8), np.float32)
split, whole = (armpy.load(sys.argv[1], ids) for ids in (["My-Npu", "CpuRef"], ["CpuRef"]))
np.testing.assert_allclose(*(each.run(x)["probabilities"] for each in (split, whole)), rtol=1e-5)
print(*(f"{layer.kind}@{layer.backend}" for layer in split.placement))
"""


@pytest.mark.long
def test_a_new_backend_installs_passes_and_shares_a_model(command, tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)

    assert command("new-backend", "My-Npu").code == 0
    offline = "--no-index --no-deps --no-build-isolation --disable-pip-version-check"
    python("-m", "pip", "install", *offline.split(), "--target", "site", "./My-Npu")
    assert "My-Npu: runs on" in python("-m", "armpy_cli", "backends")

    report = json.loads(python(*["-m", "armpy_cli", "layer-tests", "-b", "My-Npu", "--json"]))
    statuses = {case["name"]: case["status"] for case in report["cases"]}
    assert report["failed"] == 0
    assert statuses["Softmax/extremes/float32"] == "passed"
    assert report["layers"]["Convolution2d"]["unsupported"] > 0

    placement = python("-c", SPLIT_RUN, EXAMPLES / "digits.onnx").split()
    assert {"Softmax@My-Npu", "Convolution2d@CpuRef"} <= set(placement)


@pytest.mark.parametrize("name", ["", "3d", "a b", "../up", "a_", "é", "a\n", "a" * 65, "cpuref"])
def test_bad_names_write_nothing(command, tmp_path, name):
    result = command("new-backend", name)
    assert (result.code, list(tmp_path.iterdir())) == (1, [])
    assert "backend" in result.err


def test_nothing_is_overwritten(command, tmp_path):
    assert command("new-backend", "Npu", "--directory", "here").code == 0
    (tmp_path / "here/README.md").write_text("mine")
    assert "already exists" in command("new-backend", "Other", "--directory", "here").err
    assert (tmp_path / "here/README.md").read_text() == "mine"
