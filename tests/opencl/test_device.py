import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import armpy
from armpy.errors import BackendError, DeviceError
from armpy_opencl import driver
from armpy_opencl.codegen.isa.portable import PORTABLE_128
from armpy_opencl.compile import disk_cache, programs
from armpy_opencl.compile.templates import probe_source
from armpy_opencl.device import device
from armpy_opencl.options import Settings


def fake_device(name, kind, unified=True):
    platform = SimpleNamespace(name=f"{name.split()[0]} platform")
    return SimpleNamespace(
        name=name, type=kind, platform=platform, host_unified_memory=unified, driver_version="1"
    )


def get_device(choice=None):
    return device.get_device(Settings.of({"device": choice}))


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
    assert get_device(choice) is machine[position]


def test_the_option_overrides_the_environment(machine, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "0:0")
    assert get_device() is machine["0:0"]
    assert get_device("Mali") is machine["1:0"]


def test_pocl_comes_before_other_processors_and_emulators(machine):
    kinds = driver.cl.device_type
    machine["1:0"] = fake_device("Intel FPGA Emulation", kinds.ACCELERATOR, unified=False)
    machine["1:1"] = fake_device("pthread", kinds.CPU)
    machine["1:1"].platform.name = "Portable Computing Language"
    assert get_device() is machine.pop("1:1")
    assert get_device() is machine["0:0"]


def test_a_device_whose_driver_fails_is_passed_over_with_one_warning(machine, monkeypatch, caplog):
    def open_device(chosen, *settings):
        if chosen is machine["1:1"]:
            raise driver.cl.LogicError("INVALID_DEVICE")
        return chosen

    monkeypatch.setattr(device, "_open", open_device)
    device._warn_once.cache_clear()
    assert get_device() is get_device() is machine["1:0"]
    [warning] = caplog.messages
    assert "open Arm Discrete 4090: INVALID_DEVICE" in warning


def test_no_platform_is_no_device(monkeypatch):
    def get_platforms():
        raise driver.cl.LogicError("PLATFORM_NOT_FOUND_KHR")

    monkeypatch.setattr(driver.cl, "get_platforms", get_platforms)
    assert driver._find_devices.__wrapped__() == {}


def test_an_error_names_its_cure():
    with pytest.raises(DeviceError, match="smaller inputs"), driver.device_errors("run"):
        raise driver.cl.MemoryError("MEM_OBJECT_ALLOCATION_FAILURE")


def test_errors_say_what_there_is_and_how_to_get_more(machine):
    with pytest.raises(BackendError, match=r"matches '7'.*1:0 Arm Mali"):
        get_device("7")
    machine.clear()
    with pytest.raises(BackendError, match="pip install"):
        get_device()


def test_a_device_is_opened_once_and_names_its_targets(opencl):
    assert armpy.get_backend(opencl).device is armpy.get_backend(opencl).device
    with pytest.raises(BackendError, match="portable128"):
        armpy.get_backend(opencl, {"target": "avx1024"})


def test_binaries_are_kept_and_survive_damage(opencl, tmp_path, monkeypatch):
    context, source = armpy.get_backend(opencl).device.context, probe_source(PORTABLE_128)
    monkeypatch.setenv("ARMPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(programs, "is_pocl", lambda _: False)
    programs.Programs(context).get(source)

    warm = programs.Programs(context)
    stored = []
    monkeypatch.setattr(disk_cache, "store", lambda key, data: stored.append(key))
    assert warm.get(source).num_kernels == 1
    assert not stored

    for path in (tmp_path / "opencl").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert programs.Programs(context).get(source).num_kernels == 1
    assert stored


def test_a_binary_built_with_other_forced_options_is_not_used(opencl, tmp_path, monkeypatch):
    context = armpy.get_backend(opencl).device.context
    monkeypatch.setenv("ARMPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(programs, "is_pocl", lambda _: False)
    disk_cache.store(programs.Programs(context)._key("source"), b"binary")
    assert not programs.Programs(context).needs_compiling("source")
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-fast-relaxed-math")
    assert programs.Programs(context).needs_compiling("source")


def test_a_cache_that_is_partly_another_users_is_replaced_or_named(tmp_path, monkeypatch, caplog):
    folder, find = tmp_path / "pocl" / "kcache", driver.pocl_cache_folder.__wrapped__
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("POCL_CACHE_DIR", raising=False)
    monkeypatch.setattr(os, "access", lambda path, mode: path != folder / "AB")
    assert find() == folder
    (folder / "AB").mkdir()
    assert find() != folder
    monkeypatch.setenv("POCL_CACHE_DIR", str(folder))
    assert find() == folder
    assert "set POCL_CACHE_DIR to a writable folder" in caplog.text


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


ADD_ONE = """
def add_one(size=2):
    network = armpy.Network()
    network.add_output('y', network.add_input('x', armpy.TensorInfo((size,))) + 1)
    print(armpy.load(network, 'GpuAcc', {'GpuAcc': {'target': 'portable'}}).run([1., 2.])['y'])
"""


def test_a_failed_allocation_is_an_error_that_spares_the_next_load(pocl):
    code = """
import resource
add_one()
used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
try:
    add_one(2**25)
except armpy.DeviceError as error:
    print(error)
add_one()"""
    _, error, after = run_python(ADD_ONE + code).splitlines()
    assert "failed to allocate" in error
    assert after == "[2. 3.]"


def test_ctrl_c_while_pocl_links_spares_the_process(pocl, tmp_path):
    linker = tmp_path / "ld"
    linker.write_text(f"""#!{sys.executable} -S
import os, signal, sys
os.unlink(sys.argv[0])
signal.signal(signal.SIGINT, signal.SIG_DFL)
for process in os.getppid(), os.getpid():  # as a terminal does
    os.kill(process, signal.SIGINT)
os.execv({shutil.which("ld")!r}, sys.argv)
""")
    linker.chmod(0o755)
    code = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    add_one()
except KeyboardInterrupt:
    print('interrupted')
    add_one()
print(os.path.exists({str(linker)!r}))"""
    path = f"{tmp_path}:{os.environ['PATH']}"
    output = run_python(ADD_ONE + code, PATH=path, POCL_CACHE_DIR=str(tmp_path / "cache"))
    if output == "[2. 3.]\nTrue\n":
        pytest.skip("this PoCL does not take its linker from the PATH")
    assert output == "interrupted\n[2. 3.]\nFalse\n"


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
