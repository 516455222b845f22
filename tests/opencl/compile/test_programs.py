import cachetools
import numpy as np

import armpy
from armpy_opencl.codegen.isa.portable import PORTABLE_128
from armpy_opencl.compile import disk_cache, programs
from armpy_opencl.compile.templates import probe_source


def test_binaries_are_kept_and_survive_damage(opencl, tmp_path, monkeypatch):
    context, source = armpy.get_backend(opencl).device.context, probe_source(PORTABLE_128)
    monkeypatch.setenv("ARMPY_CACHE_DIR", str(tmp_path))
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
    disk_cache.store(programs.Programs(context)._key("source"), b"binary")
    assert not programs.Programs(context).needs_compiling("source")
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-fast-relaxed-math")
    assert programs.Programs(context).needs_compiling("source")


def test_a_plan_outlives_its_program_s_place_in_the_cache(opencl, monkeypatch):
    cache = armpy.get_backend(opencl).device.programs
    monkeypatch.setattr(cache, "_built", cachetools.LRUCache(1))
    network, other = armpy.Network(), probe_source(PORTABLE_128)
    x = network.add_input("x", armpy.TensorInfo((2,)))
    network.add_output("y", x + x)
    session = armpy.load(network, opencl)
    cache.get(other)
    assert list(cache._built) == [other]
    np.testing.assert_array_equal(session.run(np.float32([1, 2]))["y"], [2, 4])
