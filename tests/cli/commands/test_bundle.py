import json
import os
import shutil
import sys
from pathlib import Path

import pyopencl
import pytest

import armpy
from armpy.runtime import planning
from support.damaged_files import damage
from support.opencl_processes import run_python

START = """
import logging, numpy as np
from armpy.runtime import planning
armpy.get_backend("GpuAcc")  # the device is open before the bundle is
logging.basicConfig(level=logging.INFO, format="%(message)s")
plan_network = planning.plan_network
planning.plan_network = lambda *arguments: print("planning") or plan_network(*arguments)
session = armpy.load(os.environ["BUNDLE"])
print(session.run(np.float32([-1, 2, -3]).reshape(1, 3, 1, 1))["y"].ravel())
"""


@pytest.mark.long
def test_a_moved_bundle_starts_without_compiling_or_planning(command, free_image, opencl, tmp_path):
    result = command("bundle", free_image, "made", "--shape", "x=2,3,4,4", "--json")
    assert json.loads(result.out)["shapes"] == [{"x": [2, 3, 4, 4]}], result.err
    assert "no bundle has" not in result.err
    bundle = Path("made").rename(tmp_path / "moved")
    (elsewhere := tmp_path / "another environment").mkdir()
    (elsewhere / "pyopencl").symlink_to(Path(pyopencl.__file__).parent)

    def files():
        return {path: path.stat().st_mtime_ns for path in bundle.rglob("*")}

    def start(home):
        """In a home without any cache that armpy could write to."""
        caches = {"ARMPY_CACHE_DIR": str(free_image), "POCL_CACHE_DIR": str(tmp_path / home)}
        packages = os.pathsep.join([str(elsewhere), *sys.path])
        return run_python(START, BUNDLE=str(bundle), PYTHONPATH=packages, **caches)

    def kernels(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.so")}

    before = files()
    assert start("first") == "[0. 2. 0.]\n"
    assert len(kernels(tmp_path / "first") - kernels(bundle / "caches/pocl")) <= 1  # the probe
    assert files() == before
    if shipped := list(bundle.rglob("*.so")):
        damage(shipped, "truncated")
        output = start("second")
        assert "[0. 2. 0.]" in output
        assert "has changed, and is compiled again" in output


@pytest.mark.long
def test_a_bundle_for_another_device_runs_with_a_warning(command, free_image, opencl, tmp_path):
    assert command("bundle", free_image, "made", "--shape", "x=1,3,1,1", "-b", "CpuRef").code == 0
    start = START.replace('armpy.get_backend("GpuAcc")', "")
    output = run_python(start, BUNDLE="made", ARMPY_CACHE_DIR=str(tmp_path / "empty"))
    assert "no bundle has this release's kernels" in output and "[0. 2. 0.]" in output


def test_the_commands_take_the_folder(command, tmp_path, monkeypatch):
    network = armpy.Network()
    network.add_output("y", -network.add_input("x", armpy.TensorInfo((2,))))
    armpy.load(network, "CpuRef").save("m.armpy")
    result = command("bundle", "m.armpy", "new/shipped", "-b", "CpuRef")
    assert (result.code, result.out.splitlines()[1]) == (0, "  warmed with x [2]")
    assert command("inspect", "new/shipped", "-b", "CpuRef").code == 0
    assert command("profile", "new/shipped", "-b", "CpuRef").code == 0
    monkeypatch.setenv("ARMPY_PLAN_CACHE_MB", "0")
    monkeypatch.setattr(planning, "plan_network", pytest.fail)
    assert armpy.load("new/shipped", "CpuRef").run([1, 2])["y"].tolist() == [-1, -2]


def test_a_failure_leaves_no_folder(command, free_image):
    result = command("bundle", free_image, "shipped", "-b", "Absent")
    assert (result.code, list(Path().iterdir())) == (1, [])
    assert "Absent" in result.err


def test_no_file_is_overwritten(command, free_image):
    Path("used").mkdir()
    shutil.copy(free_image, "used")
    for name in ("used", "used/m.onnx", "new.armpy"):
        result = command("bundle", free_image, name)
        assert result.code == 1
        assert "exists already" in result.err or "a bundle is a folder" in result.err
    assert sorted(Path().rglob("*")) == [Path("used"), Path("used/m.onnx")]


@pytest.mark.long
def test_a_language_models_folder_is_bundled(command, decoders):
    Path("source").mkdir()
    shutil.copy(decoders / "llama_builder_int4.onnx", "source/model.onnx")
    Path("source/config.json").write_text('{"eos_token_id": 7}')
    assert command("bundle", "source", "shipped", "-b", "CpuRef").code == 0
    original, bundled = (armpy.Decoder(x, "CpuRef") for x in ("source", "shipped/model.bundle"))
    assert bundled.end_tokens == (7,)
    assert list(bundled.generate([1, 2, 3], 3)) == list(original.generate([1, 2, 3], 3))
