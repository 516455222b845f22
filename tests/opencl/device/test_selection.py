from types import SimpleNamespace

import pytest

import armpy
from armpy.errors import BackendError
from armpy_opencl.cl_api import cl
from armpy_opencl.device import device, discovery, selection
from armpy_opencl.options import Settings


def fake_device(name, kind, unified=True):
    platform = SimpleNamespace(name=f"{name.split()[0]} platform")
    return SimpleNamespace(
        name=name, type=kind, platform=platform, host_unified_memory=unified, driver_version="1"
    )


def get_device(choice=None):
    return selection.get_device(Settings.of({"device": choice}))


@pytest.fixture
def machine(monkeypatch):
    kinds = cl.device_type
    devices = {
        "0:0": fake_device("Some Processor", kinds.CPU),
        "1:0": fake_device("Arm Mali-G710", kinds.GPU),
        "1:1": fake_device("Arm Discrete 4090", kinds.GPU, unified=False),
    }
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(discovery, "_find_devices", lambda: devices)
    monkeypatch.setattr(selection, "_open", lambda chosen, *settings: chosen)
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
    kinds = cl.device_type
    machine["1:0"] = fake_device("Intel FPGA Emulation", kinds.ACCELERATOR, unified=False)
    machine["1:1"] = fake_device("pthread", kinds.CPU)
    machine["1:1"].platform.name = "Portable Computing Language"
    assert get_device() is machine.pop("1:1")
    assert get_device() is machine["0:0"]


def test_a_device_whose_driver_fails_is_passed_over_with_one_warning(machine, monkeypatch, caplog):
    def open_device(chosen, *settings):
        if chosen is machine["1:1"]:
            raise cl.LogicError("INVALID_DEVICE")
        return chosen

    monkeypatch.setattr(selection, "_open", open_device)
    device.warn_once.cache_clear()
    assert get_device() is get_device() is machine["1:0"]
    [warning] = caplog.messages
    assert "open Arm Discrete 4090: INVALID_DEVICE" in warning


def test_no_platform_is_no_device(monkeypatch):
    def get_platforms():
        raise cl.LogicError("PLATFORM_NOT_FOUND_KHR")

    monkeypatch.setattr(cl, "get_platforms", get_platforms)
    assert discovery._find_devices.__wrapped__() == {}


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
