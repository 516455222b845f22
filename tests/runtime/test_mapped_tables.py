"""A warm start leaves a large table in the cache's file, and nothing done to that file harms it."""

import os
from pathlib import Path

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.formats.saved import convert
from armpy.runtime.plan_cache import weights

leases = pytest.importorskip("armpy.formats.common.leases")
TABLE = np.arange(3001 * 25, dtype=np.float32).reshape(3001, 25)
PICKS = np.int32([3000, 7])


@pytest.fixture
def start(tmp_path, plans, backend, monkeypatch):
    """Loads a model whose plan is in the cache."""
    monkeypatch.delenv("ARMPY_PLAN_CACHE_MB", raising=False)
    monkeypatch.setattr(weights, "LEAST_MAPPED_BYTES", TABLE.nbytes)
    network = armpy.Network()
    picks = network.add_input("picks", armpy.TensorInfo((2,), "int32"))
    network.add_output("y", network.add_constant(TABLE).apply(layers.GatherDescriptor(), picks))
    convert(network, path := tmp_path / "m.armpy")
    if not leases.Lease(os.open(path, os.O_RDONLY), network.add_output).release():
        pytest.skip("the file system has no leases")
    with armpy.load(path, backend) as session:
        if backend == "GpuAcc" and not session.backends[0].device.target.runs_on_host:
            pytest.skip("the device has memory of its own")
    return lambda: armpy.load(path, backend)


def is_mapped(plans):
    return str(plans) in Path("/proc/self/maps").read_text()


def assert_runs(session):
    assert np.array_equal(session.run(PICKS)["y"], TABLE[PICKS])


def test_the_table_is_mapped_until_the_session_closes(start, plans):
    with start() as session:
        assert_runs(session)
        assert is_mapped(plans)
    assert not is_mapped(plans)


def test_the_session_outlives_a_cut_in_the_file(start, plans):
    session, [file] = start(), plans.glob("*.weights")
    assert_runs(session)
    os.truncate(file, 0)
    assert not is_mapped(plans)
    assert_runs(session)
    assert_runs(start())


def test_a_damaged_table_is_not_used(start, plans):
    [file] = plans.glob("*.weights")
    file.write_bytes(file.read_bytes().replace(TABLE[7].tobytes(), bytes(100)))
    assert_runs(start())


def test_without_a_lease_the_table_is_read(start, plans, monkeypatch):
    monkeypatch.setattr(leases, "_LOCAL_FILE_SYSTEMS", "none")
    session = start()
    assert not is_mapped(plans)
    assert_runs(session)
