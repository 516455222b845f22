"""A saved file's first plan and packed weights, kept on disk."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import armpy
from armpy.caches import entries, plan_files
from armpy.formats.reading import ModelFile
from armpy.formats.saved import convert
from armpy.runtime import planning
from armpy.runtime.plan_cache.host_weights import HostWeight
from support.damaged_files import DAMAGES, damage

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs owners and permissions")
X = np.arange(16, dtype=np.float32).reshape(2, 8)


def weights(seed=0, units=8):
    return np.random.default_rng(seed).integers(-4, 5, (8, units)).astype(np.float32)


@pytest.fixture
def planned(monkeypatch):
    """Runs a file in a new session. Gives whether that had to plan, and checks the result."""
    monkeypatch.delenv("ARMPY_PLAN_CACHE_MB", raising=False)
    made, plan_network = [], planning.plan_network
    monkeypatch.setattr(planning, "plan_network", lambda *x: made.append(x) or plan_network(*x))

    def run(path, matrix=None, x=X, backends="CpuRef", **keywords):
        made.clear()
        with armpy.load(path, backends, **keywords) as session:
            expected = x.astype(np.float64) @ (weights() if matrix is None else matrix)
            assert session.run(x)["y"].tolist() == expected.tolist()
        return bool(made)

    return run


def saved(path, matrix=None, free=False):
    network = armpy.Network()
    rows = network.sizes.add_size("rows", 2) if free else 2
    x = network.add_input("x", armpy.TensorInfo((rows, 8)))
    network.add_output("y", x @ (weights() if matrix is None else matrix))
    convert(network, path)
    return path


@pytest.fixture
def model(tmp_path):
    return saved(tmp_path / "m.armpy")


def test_only_the_first_start_plans(planned, model, backend):
    assert [planned(model, backends=backend) for _ in range(3)] == [True, False, False]


@pytest.mark.parametrize("form", ["bytes", "nameless file"])
def test_a_model_from_memory_never_reaches_the_disk(planned, plans, model, form):
    if form == "bytes":
        assert planned(model.read_bytes())
    elif not hasattr(os, "memfd_create"):
        pytest.skip("only Linux has such files")
    else:
        with os.fdopen(os.memfd_create("model"), "wb", buffering=0) as file:
            file.write(model.read_bytes())
            assert planned(f"/proc/self/fd/{file.fileno()}")
    assert not plans.exists()


def test_a_warm_start_reads_no_network_but_still_notices_damage(planned, model, monkeypatch):
    planned(model)
    with monkeypatch.context() as patch:
        patch.setattr(ModelFile, "parse", pytest.fail)
        assert not planned(model)
    content = bytearray(model.read_bytes())
    content[70] ^= 1
    model.write_bytes(content)
    with pytest.raises(armpy.ModelError, match="its checksum does not match"):
        planned(model)


def test_a_plan_with_free_sizes_serves_other_first_requests(planned, tmp_path, opencl):
    model = saved(tmp_path / "m.armpy", free=True)
    assert planned(model, backends=opencl)
    assert not planned(model, x=np.tile(X, (19, 1)), backends=opencl)
    assert not planned(model, x=X[:1], backends=opencl)


def test_a_request_that_fails_the_guards_is_planned(planned, tmp_path, opencl):
    model = saved(tmp_path / "m.armpy", free=True)
    options = {"GpuAcc": {"limits": "largest_allocation=65536"}}
    backends, large = [opencl, "CpuRef"], np.tile(X, (4096, 1))
    runs = [planned(model, x=x, backends=backends, options=options) for x in (X, large, X)]
    assert runs == [True, True, False]


def test_states_and_constant_outputs_outlive_the_cache(plans, tmp_path):
    network = armpy.Network()
    step = network.add_constant(np.arange(400, dtype=np.float32))
    total = network.add_state("total", np.zeros(400, np.float32)) + step
    for name, tensor in {"total": total, "y": total, "step": step}.items():
        network.add_output(name, tensor)
    convert(network, model := tmp_path / "m.armpy")
    armpy.load(model, "CpuRef")
    session = armpy.load(model, "CpuRef")
    shutil.rmtree(plans)
    results = [session.run() for _ in range(2)]
    assert [(x["y"][3], x["step"][3]) for x in results] == [(3, 3), (6, 3)]
    session.save(tmp_path / "again.armpy")
    assert armpy.load(tmp_path / "again.armpy", "CpuRef").run()["y"][3] == 3


def test_other_content_under_the_same_name_has_its_own_plan(planned, model):
    planned(model)
    assert planned(saved(model, weights(1)), weights(1))


def test_a_declared_shape_has_its_own_plan(planned, tmp_path):
    model = saved(tmp_path / "m.armpy", free=True)
    assert planned(model, shapes={"x": (2, 8)})
    assert planned(model, x=X[:1], shapes={"x": (1, 8)})
    assert not planned(model, shapes={"x": (2, 8)})


def test_other_code_has_its_own_plan(planned, model, monkeypatch):
    planned(model)
    monkeypatch.setattr(entries, "source_digest", lambda package: "another release")
    assert planned(model)


def test_other_backends_and_options_have_their_own_plans(planned, model, opencl):
    assert planned(model, backends=opencl)
    assert planned(model, backends=[opencl, "CpuRef"])
    assert planned(model, backends=opencl, options={opencl: {"winograd": False}})


def test_tuning_choices_are_in_the_key(planned, model, opencl):
    planned(model, backends=opencl)
    backend = armpy.get_backend(opencl, {"tuning_file": model.with_suffix(".json")})
    backend.tuning.entries = {"some product": None}
    assert planned(model, backends=[backend])


def test_a_plan_is_dropped_with_the_verdicts_that_it_relied_on(planned, model, opencl, monkeypatch):
    verdicts = armpy.get_backend(opencl).device.verdicts
    monkeypatch.setitem(verdicts._known, "some family", True)
    planned(model, backends=opencl)
    assert not planned(model, backends=opencl)
    verdicts._known["some family"] = False
    assert planned(model, backends=opencl)


def test_a_registered_workload_is_never_bypassed(planned, model, backend, monkeypatch):
    planned(model, backends=backend)
    kind = type(armpy.get_backend(backend))
    monkeypatch.setattr(kind, "workloads", kind.workloads)
    kind.register_workload(Twice, armpy.IWorkload)
    assert [planned(model, backends=backend) for _ in range(2)] == [True, True]


@attrs.frozen
class Twice(armpy.Descriptor):
    def infer(self, inputs):
        return [inputs[0].with_shape(inputs[0].shape)]

    def expand(self, inputs, outputs):
        return [inputs[0] * 2]


def test_a_layer_of_another_package_is_planned_each_time(planned, tmp_path):
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((2, 8)))
    network.add_output("y", x.apply(Twice()))
    convert(network, model := tmp_path / "m.armpy")
    assert [planned(model, 2 * np.eye(8)) for _ in range(2)] == [True, True]


@pytest.mark.parametrize("pattern", ["*.plan", "*.weights", "*.facts"])
@pytest.mark.parametrize("how", [*DAMAGES, "removed", "foreign"])
def test_a_bad_entry_is_replaced(planned, plans, model, tmp_path, pattern, how):
    planned(model)
    [file] = plans.glob(pattern)
    before = file.read_bytes()
    if how == "foreign":
        planned(saved(tmp_path / "other.armpy", weights(1)), weights(1))
        [other] = set(plans.glob(pattern)) - {file}
        other.replace(file)
    else:
        file.unlink() if how == "removed" else damage([file], how)
    assert [planned(model), planned(model)] == [pattern != "*.facts", False]
    assert file.read_bytes() == before or pattern == "*.plan"  # a pickle of sets may vary


def test_damage_is_noticed_in_weights_that_are_read_in_place(planned, plans, tmp_path, backend):
    matrices = [weights(seed, 10_000) for seed in range(3)]
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((2, 8)))
    network.add_output("y", x @ matrices[0] + x @ matrices[1] - x @ matrices[2])
    convert(network, model := tmp_path / "m.armpy")
    total = matrices[0] + matrices[1] - matrices[2]
    assert [planned(model, total, backends=backend) for _ in range(2)] == [True, False]
    [file] = plans.glob("*.weights")
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4] = np.float32(99).tobytes()
    file.write_bytes(content)
    assert [planned(model, total, backends=backend) for _ in range(2)] == [True, False]


def test_a_failure_in_packing_leaves_nothing_half_filled(plans, tmp_path, opencl, monkeypatch):
    if not armpy.get_backend(opencl).allocate_on_host([armpy.TensorInfo((1,))]):
        pytest.skip("the device's memory is not the host's")
    session = armpy.load(saved(tmp_path / "m.armpy", free=True), opencl)
    with monkeypatch.context() as patch:
        patch.setattr(HostWeight, "pack", lambda weight: np.empty(2**62, np.uint8))
        with pytest.raises(armpy.DeviceError, match="memory") as _keeps_the_handles_alive:
            session.run(X)
    assert [file.suffix for file in plans.iterdir()] == [".facts"]
    monkeypatch.setenv("ARMPY_PLAN_CACHE_MB", "0")  # so that the next plan asks for those handles
    assert session.run(X)["y"].tolist() == (X @ weights()).tolist()


def test_weights_are_cached_where_the_host_cannot_reach_them(planned, model, backend, monkeypatch):
    monkeypatch.setattr(type(armpy.get_backend(backend)), "allocate_on_host", lambda *_: None)
    assert [planned(model, backends=backend) for _ in range(2)] == [True, False]


@posix
@pytest.mark.parametrize("fault", ["folder", "file", "owner"])
def test_nothing_is_unpickled_where_strangers_can_write(planned, plans, model, fault, monkeypatch):
    planned(model)
    assert {x.stat().st_mode & 0o077 for x in (plans, *plans.iterdir())} == {0}
    if fault == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: plans.stat().st_uid + 1)
    else:
        (plans if fault == "folder" else next(plans.glob("*.plan"))).chmod(0o770)
    assert entries.load(next(plans.glob("*.plan"))) is None
    assert planned(model)


def test_an_entry_that_cannot_be_unpickled_is_replaced(planned, plans, model):
    planned(model)
    entries.store(next(plans.glob("*.plan")).name, b"cabsent_module\nname\n.")
    assert [planned(model), planned(model)] == [True, False]


def test_an_unwritable_cache_costs_only_time(planned, model, monkeypatch):
    monkeypatch.setattr(plan_files, "own_folder", lambda: model / "plans")
    assert [planned(model), planned(model)] == [True, True]


def test_a_nearly_full_disk_is_left_alone(planned, plans, model, monkeypatch):
    usage = shutil.disk_usage(model)._replace(free=weights().nbytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert [planned(model), planned(model), list(plans.iterdir())] == [True, True, []]


def test_the_least_recently_used_go_first(planned, plans, tmp_path, monkeypatch):
    monkeypatch.setenv("ARMPY_PLAN_CACHE_MB", "1")
    matrices = [weights(seed, 12_000) for seed in range(3)]  # two of these fit
    a, b, c = ((saved(tmp_path / f"{at}.armpy", x), x) for at, x in enumerate(matrices))

    def start(model):
        for file in plans.glob("*"):  # a file system's clock is too coarse for this test's pace
            os.utime(file, (0, file.stat().st_mtime - 10))
        return planned(*model)

    assert list(map(start, (a, b, a, c, a, c, b))) == [True, True, False, True, False, False, True]
    assert sum(file.stat().st_size for file in plans.iterdir()) <= 1 << 20


def test_a_plan_over_the_bound_leaves_the_others(planned, model, tmp_path, monkeypatch):
    monkeypatch.setenv("ARMPY_PLAN_CACHE_MB", "1")
    planned(model)
    planned(saved(tmp_path / "large.armpy", large := weights(0, 40_000)), large)
    assert not planned(model)


def test_a_bound_of_zero_turns_the_cache_off(planned, plans, model, monkeypatch):
    monkeypatch.setenv("ARMPY_PLAN_CACHE_MB", "0")
    assert [planned(model), planned(model), plans.exists()] == [True, True, False]
    monkeypatch.setenv("ARMPY_PLAN_CACHE_MB", "2 GB")
    with pytest.raises(armpy.BackendError, match="ARMPY_PLAN_CACHE_MB takes a whole number"):
        planned(model)


def test_sessions_may_fill_the_cache_at_once(planned, plans, model):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(planned, [model] * 8))
    assert not planned(model)
    assert not list(plans.glob("*.draft"))
