import subprocess
import sys

import pytest

import armpy
from armpy import BackendError
from armpy.backend.registry import choose_backends
from support.backends import SoftmaxOnly


@pytest.fixture
def register():
    ids = []

    def register(**attributes):
        ids.append(attributes["id"])
        return armpy.register_backend(type("Outside", (SoftmaxOnly,), attributes))

    yield register
    for each in set(ids):
        armpy.unregister_backend(each)


def test_ids_match_in_any_case_and_priority_orders_them(register):
    register(id="Npu", priority=1000, option_names=("core",))
    assert armpy.get_backend("NPU").id == armpy.available_backends()[0] == "Npu"
    assert choose_backends(None, {"npu": {"core": 1}})[0].options == {"core": 1}
    assert [each.id for each in choose_backends(["cpuref", "npu", "CpuRef"])] == ["CpuRef", "Npu"]
    with pytest.raises(BackendError, match="already registered"):
        register(id="Npu")


@pytest.mark.parametrize("error", [BackendError, OSError])
def test_an_unavailable_backend_says_why_and_stops_no_other(register, caplog, error):
    def fail(self):
        raise error("install the driver")

    register(id="Broken", __init__=fail)
    assert "Broken" not in armpy.available_backends()
    assert "CpuRef" in [each.id for each in choose_backends(None)]
    assert "install the driver" in caplog.text
    with pytest.raises(BackendError, match="install the driver"):
        choose_backends(["Broken", "CpuRef"])


@pytest.mark.parametrize(
    ("choice", "options", "message"),
    [
        ("Tpu", None, "no backend 'Tpu'; the backends are .*CpuRef"),
        (5, None, "no backend 5"),
        ([], None, "empty"),
        ("CpuRef", {"CpuRef": {"speed": 1}}, "no option 'speed'"),
        ("CpuRef", {"device": "Mali"}, "no backend 'device'"),
    ],
)
def test_a_bad_choice_is_refused(choice, options, message):
    with pytest.raises(BackendError, match=message):
        choose_backends(choice, options)


def test_importing_armpy_loads_no_backend_and_no_parser():
    script = "import sys, armpy; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"armpy_reference", "pyopencl", "onnx", "tflite", "pytest"} & set(loaded)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"CpuRef": {"threads": 2}}, "CpuRef has no option 'threads'"),
        ({"CpuRef": "fast"}, "a dict by name"),
        ({"CpuRef": {}, "cpuref": {}}, "one backend twice"),
    ],
)
def test_options_that_would_have_no_effect_are_refused(options, message):
    with pytest.raises(armpy.BackendError, match=message):
        choose_backends("CpuRef", options)


def test_an_instance_takes_no_further_options():
    with pytest.raises(armpy.BackendError, match="has its options already"):
        choose_backends(armpy.get_backend("CpuRef"), {"CpuRef": {"threads": 2}})


def test_with_no_backend_at_all_the_error_has_each_reason(monkeypatch):
    statuses = [armpy.BackendStatus("Npu", None, "install the driver")]
    monkeypatch.setattr("armpy.backend.registry.backend_statuses", lambda: statuses)
    with pytest.raises(BackendError, match=r"no backend is available \(Npu: install the driver\)"):
        choose_backends(None)
