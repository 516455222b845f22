import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import armpy
from armpy.errors import BackendError
from armpy_opencl import device, disk_cache, driver, programs
from armpy_opencl.processor import PORTABLE_128, native_targets
from armpy_opencl.templates import probe_source

AVX512 = "avx512f avx512bw avx512vl avx512dq avx2 fma"


def fake_device(name, kind, unified=True):
    platform = SimpleNamespace(name=f"{name.split()[0]} platform")
    return SimpleNamespace(
        name=name, type=kind, platform=platform, host_unified_memory=unified, driver_version="1"
    )


@pytest.fixture
def machine(monkeypatch):
    kinds = driver.cl.device_type
    devices = {
        "0:0": fake_device("Some Processor", kinds.CPU),
        "1:0": fake_device("Arm Mali-G710", kinds.GPU),
        "1:1": fake_device("Arm Discrete 4090", kinds.GPU, unified=False),
    }
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(device, "all_devices", lambda: devices)
    monkeypatch.setattr(device, "_open", lambda chosen, *settings: chosen)
    return devices


@pytest.mark.parametrize(
    ("choice", "position"),
    [
        (None, "1:1"),
        ("mali", "1:0"),
        ("0", "0:0"),
        ("1:0", "1:0"),
        ("arm:0", "1:0"),
        ("710", "1:0"),
    ],
)
def test_choice(machine, choice, position):
    assert device.get_device(choice) is machine[position]


def test_the_option_overrides_the_environment(machine, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "0:0")
    assert device.get_device() is machine["0:0"]
    assert device.get_device("Mali") is machine["1:0"]


def test_errors_say_what_there_is_and_how_to_get_more(machine):
    with pytest.raises(BackendError, match=r"matches '7'.*1:0 Arm Mali"):
        device.get_device("7")
    machine.clear()
    with pytest.raises(BackendError, match="pip install"):
        device.get_device()


@pytest.mark.parametrize(
    ("flags", "names"),
    [(AVX512, ["avx512", "avx2"]), ("avx512f avx2 fma", ["avx2"]), ("avx2 sse2", [])],
)
def test_targets_follow_the_features(flags, names):
    targets = native_targets(frozenset(flags.split()))
    assert [target.name for target in targets] == names
    assert not any(target.has("avx512vnni") for target in targets)


def test_a_device_is_opened_once_and_names_its_targets(opencl):
    assert armpy.get_backend(opencl).device is armpy.get_backend(opencl).device
    with pytest.raises(BackendError, match="portable128"):
        armpy.get_backend(opencl, {"target": "avx1024"})


def test_binaries_and_probes_are_kept_and_survive_damage(opencl, tmp_path, monkeypatch):
    context, source = armpy.get_backend(opencl).device.context, probe_source(PORTABLE_128)
    monkeypatch.setenv("ARMPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(programs, "is_pocl", lambda _: False)
    programs.Programs(context).check_builds(source)

    warm = programs.Programs(context)
    warm.check_builds(source)
    assert source not in warm
    stored = []
    monkeypatch.setattr(disk_cache, "store", lambda key, data: stored.append(key))
    assert warm.get(source).num_kernels == 1
    assert not stored

    for path in (tmp_path / "opencl").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert programs.Programs(context).get(source).num_kernels == 1
    assert stored


def test_a_cache_that_cannot_be_written_stays_empty(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ARMPY_CACHE_DIR", str(tmp_path / "file"))
    disk_cache.store("key", b"data")
    assert disk_cache.load("key") is None


def run_python(code, **environment):
    command = [sys.executable, "-c", f"import os, armpy\n{code}"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    return done.stdout + done.stderr


@pytest.fixture
def pocl(opencl):
    opened = armpy.get_backend(opencl).device
    if not (opened.is_pocl and opened.is_cpu and sys.platform == "linux"):
        pytest.skip("the device is not PoCL's processor on Linux")


def test_a_missing_linker_is_an_error(pocl):
    assert "install binutils" in run_python("armpy.get_backend('GpuAcc')", PATH="")


def test_damage_to_pocls_cache_is_mended_and_a_warm_one_logs_no_compile(pocl, tmp_path):
    code = """
import logging
logging.basicConfig(level=logging.INFO)
network = armpy.Network()
network.add_output('y', network.add_input('x', armpy.TensorInfo((2,))) + 1)
print(armpy.load(network, 'GpuAcc', {'GpuAcc': {'target': 'portable'}}).run([1., 2.])['y'])"""
    first, moved = tmp_path / "first", tmp_path / "moved"
    assert "compiling kernel" in run_python(code, POCL_CACHE_DIR=str(first))
    first.rename(moved)
    assert run_python(code, POCL_CACHE_DIR=str(moved)) == "[2. 3.]\n"
    for library in moved.rglob("*.so"):
        os.truncate(library, 900)
    output = run_python(code, POCL_CACHE_DIR=str(moved))
    assert output.startswith("[2. 3.]")
    assert "compiled again" in output


def test_a_device_opens_without_a_cache_folder_and_a_forked_child_is_refused(pocl, tmp_path):
    (tmp_path / "file").touch()
    code = """
armpy.get_backend('GpuAcc')
print('opened', flush=True)
if not os.fork():
    try:
        armpy.get_backend('GpuAcc')
    except armpy.BackendError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()"""
    output = run_python(code, XDG_CACHE_HOME=str(tmp_path / "file"))
    assert "opened" in output
    assert "spawn" in output


def test_threads_stay_on_the_allowed_processors(pocl):
    code = """
last = {max(os.sched_getaffinity(0))}
os.sched_setaffinity(0, last)
before = set(os.listdir('/proc/self/task'))
armpy.get_backend('GpuAcc')
print({os.sched_getaffinity(int(t)) == last for t in set(os.listdir('/proc/self/task')) - before})
"""
    assert run_python(code).strip() == "{True}"
