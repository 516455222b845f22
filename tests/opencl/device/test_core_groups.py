"""`threads` and a CPU quota, judged by the time that Linux has counted for each thread."""

import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import armpy
from armpy_opencl.cl_api import cl
from armpy_opencl.device import core_groups

THREADS = Path("/proc/self/task")
SHIFT = np.roll(np.eye(512, dtype=np.float32), 1, axis=1)


@pytest.fixture(autouse=True)
def several_cores(opencl):
    device = armpy.get_backend(opencl).device
    if not (device.is_cpu and device.compute_units > 1 and Path("/proc/self/schedstat").exists()):
        pytest.skip("it needs a processor with several cores, and Linux's counts")


def nanoseconds_by_thread():
    others = (x for x in THREADS.iterdir() if x.name != str(threading.get_native_id()))
    return {x.name: int((x / "schedstat").read_text().split()[0]) for x in others}


@pytest.mark.parametrize(
    "options",
    [
        {"single_launch": False},
        pytest.param({"target": "portable128"}, marks=pytest.mark.long),
        pytest.param({"schedule": "gpu", "target": "portable128"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_one_thread_does_all_of_a_limited_sessions_work(opencl, options):
    network, x = armpy.Network(), np.random.default_rng(0).random((2048, 512), np.float32)
    network.add_output("y", network.add_input("x", armpy.TensorInfo(x.shape)) @ SHIFT)
    session = armpy.load(network, opencl, {opencl: {"threads": 1, **options}})
    before = nanoseconds_by_thread()
    for _ in range(4):
        assert np.array_equal(session.run(x)["y"], np.roll(x, 1, axis=1))
    spent = [now - before.get(name, now) for name, now in nanoseconds_by_thread().items()]
    assert max(spent) > 0.9 * sum(spent)


def test_sessions_get_different_cores_and_give_them_back(opencl):
    def limited():
        return armpy.load(network, opencl, {opencl: {"threads": 1}})

    def cores(session):
        return session.backends[0].device._cores.cores

    network = armpy.Network()
    network.add_output("y", network.add_input("x", armpy.TensorInfo((2,))) + 1)
    gc.collect()
    first, second = limited(), limited()
    freed = cores(second)
    assert cores(first) != freed
    del second
    gc.collect()
    assert cores(limited()) == freed


def test_a_driver_without_sub_devices_refuses_the_option(opencl, monkeypatch):
    def too_many(device, count):
        device.create_sub_devices([cl.device_partition_property.EQUALLY, 1 << 20])

    monkeypatch.setattr(core_groups, "_parts", too_many)
    with pytest.raises(armpy.BackendError, match=r"refuses a sub-device .* taskset"):
        armpy.get_backend(opencl, {"threads": 1})


@pytest.mark.long
@pytest.mark.parametrize(
    ("group", "kind", "files"),
    [
        ("0::/", "cgroup2", {"cpu.max": "50000 100000"}),
        ("4:cpu:/", "cgroup", {"cpu.cfs_quota_us": "100000", "cpu.cfs_period_us": "100000"}),
    ],
)
def test_a_quota_limits_the_drivers_threads(opencl, tmp_path, group, kind, files):
    files = files | {"cgroup": group, "mountinfo": f"37 36 0:33 / {tmp_path} rw - {kind} none rw"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    program = f"""if True:
        import pathlib, armpy
        from armpy.backend import processor_share
        processor_share._PROCESS = pathlib.Path({str(tmp_path)!r})
        print(armpy.get_backend({opencl!r}).device.cl.max_compute_units)
    """
    counts = ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT")
    environment = {name: value for name, value in os.environ.items() if name not in counts}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"1\n"
