"""No state of PoCL's cache costs more than a compile."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import armpy
from armpy_opencl.pocl.checksums import Build, PoclCache
from support.damaged_files import DAMAGES, damage

#: One program, with a launch for which PoCL links it once more. It prints the target.
START = """
import numpy as np, pyopencl
from armpy_opencl.device.selection import get_device
from armpy_opencl.cl_api import cl
from armpy_opencl.options import Settings
from armpy_opencl.compile.templates import KERNEL_NAME, probe_source
device = get_device(Settings.of({}))
source = probe_source(device.target)
kernel = cl.Kernel(device.programs.get(source), KERNEL_NAME)
kernel.set_args(np.int32(0), None)
for size in 1, 65534, 65535:
    device.programs.rehearse(source, device.queue, kernel, size, 1)
    cl.enqueue_nd_range_kernel(device.queue, kernel, (size,), (1,)).wait()
print(device.target.name)
"""


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """A cache in which the program "key" has been built, and that build."""
    cache, build, loaded = PoclCache(tmp_path), Build(), set()
    monkeypatch.setattr(cache, "_loaded_folders", loaded.copy)
    with cache.recording("key", build):
        (tmp_path / "AB/CD/k/1-1-1").mkdir(parents=True)
        (tmp_path / "AB/CD/k/1-1-1/k.so").write_text("code")
        (tmp_path / "AB/CD/program.bc").write_text("bitcode")
        loaded.add("AB/CD")
    assert cache.verify("key") == build
    return cache, build


@pytest.mark.parametrize("how", DAMAGES)
@pytest.mark.parametrize("pattern", ["*.so", "*.bc", "armpy/*", "*.so armpy/*"])
def test_a_build_with_a_damaged_file_or_record_is_not_used(recorded, tmp_path, pattern, how):
    damage([file for each in pattern.split() for file in tmp_path.rglob(each)], how)
    assert recorded[0].verify("key") is None


def test_a_file_that_no_record_lists_is_not_used(recorded, tmp_path):
    shutil.copytree(tmp_path / "AB/CD/k/1-1-1", tmp_path / "AB/CD/k/64-1-1")
    assert recorded[0].verify("key") is None
    assert not (tmp_path / "AB/CD").exists()


def test_a_damaged_file_that_cannot_be_removed_is_not_used(recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)
    damage([tmp_path / "AB/CD/program.bc"], "zeroed")
    assert recorded[0].verify("key") is None


def test_a_launch_that_fails_leaves_no_record(tmp_path):
    cache = PoclCache(tmp_path)
    with pytest.raises(MemoryError), cache.recording("key", Build()):
        raise MemoryError
    assert cache.verify("key") is None


def start(cache):
    folders = {"ARMPY_CACHE_DIR": "own", "POCL_CACHE_DIR": "pocl", "XDG_CACHE_HOME": "user"}
    environment = os.environ | {name: str(cache / each) for name, each in folders.items()}
    done = subprocess.run(
        [sys.executable, "-c", START], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def kernels_in(cache):
    return {each.relative_to(cache): each.stat().st_mtime_ns for each in cache.rglob("*.so")}


def test_a_cache_is_filled_together_shipped_and_outlives_a_power_cut(pocl, tmp_path):
    device = armpy.get_backend("GpuAcc").device
    first, shipped = tmp_path / "first", tmp_path / "shipped"
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(start, [first] * 2)) == [device.target.name] * 2
    kernels = kernels_in(first)
    assert len(kernels) == 2
    first.rename(shipped)
    assert (start(shipped), kernels_in(shipped)) == (device.target.name, kernels)

    damage([each for each in shipped.rglob("*") if each.is_file()], "emptied")
    assert start(shipped) == device.target.name
    assert not list((shipped / "user").rglob("*.sqlite"))  # pyopencl's cache, which has no checksum
    assert not list(shipped.rglob("tempfile_*"))
