import json
import shutil
from pathlib import Path

import pytest

import armpy
import armpy_opencl


@pytest.mark.long
def test_a_sound_driver_passes(command, opencl):
    result = command("backends", "--check")
    device = armpy.get_backend(opencl).device
    assert result.code == 0, result.out
    for line in (
        f"armpy: {armpy.__version__}",
        f"device: {device.name}",
        f"driver: {device.cl.driver_version}",
        f"work group: {device.limits.work_group}",
        f"schedule: {device.schedule}",
        f"target: {device.target.name}",
        "ok     softmax",
    ):
        assert line in result.out.splitlines()


@pytest.mark.long
def test_planted_faults_are_told_apart(command, opencl, tmp_path, monkeypatch):
    """A copy of the backend gets a wrong kernel, one that cannot be built, and a crash."""
    copy = tmp_path / "planted" / "armpy_opencl"
    shutil.copytree(Path(armpy_opencl.__file__).parent, copy)
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))
    for template, body in (("gather", "result[0] = 0;"), ("elementwise", "no_such_name = 1;")):
        (copy / "kernels/common" / f"{template}.cl.mako").write_text(
            f'<%def name="body()">{body}</%def>'
        )
    with (copy / "workloads/common/pooling.py").open("a") as file:
        file.write("import os\nPoolingWorkload.launches = lambda self: os.abort()\n")

    result = command("backends", "--check", "--json", "--option", "GpuAcc.schedule=cpu")
    report = json.loads(result.out)
    problems = {check["name"]: check["problem"] for check in report["checks"]}
    assert (result.code, report["passed"]) == (1, False)
    assert "no_such_name" in problems["elementwise"]
    assert "at [0, 0]: 0.0, expected" in problems["gather"]
    assert "the process died: Abort" in problems["pooling"]
    assert problems["transpose"] == problems["softmax"] == ""


def test_a_device_that_cannot_be_opened_is_reported(command, opencl):
    result = command("backends", "--check", "--option", "GpuAcc.device=no such device")
    assert result.code == 1
    assert "pyopencl: " in result.out
    assert "no OpenCL device matches 'no such device'" in result.out


@pytest.mark.parametrize("flags", [["--json"], ["--check", "--option", "CpuRef.a=1"]])
def test_wrong_flags(command, flags):
    assert command("backends", *flags).code == 2
