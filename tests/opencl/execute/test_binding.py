import logging
import pickle

import numpy as np
import pytest

import armpy
from armpy.errors import DeviceError
from armpy_opencl.execute.source import launch_source
from armpy_opencl.pocl.checksums import PoclCache
from support.opencl_launches import INFO, VALUES, allocated, run_scale, scale


def test_a_sequence_runs_in_order_over_an_arena_and_logs_each_compile_once(
    gpu, caplog, monkeypatch
):
    monkeypatch.setattr(PoclCache, "verify", lambda *_: False)  # as on a cold cache
    memory = gpu.create_memory_manager()
    stride = -(-memory.footprint(INFO) // memory.alignment) * memory.alignment
    arena = memory.create_arena(3 * stride)
    a, b, c = (memory.create_view(arena, i * stride, INFO) for i in range(3))
    assert (c.root, c.offset) == (a.root, 2 * stride)
    with caplog.at_level(logging.INFO, "armpy.progress"):
        run = gpu.create_sequence([scale(gpu, a, b, 5), scale(gpu, b, c, 5)])
    assert caplog.messages == ["compiling kernel 1 of 1"]
    a.copy_from(VALUES)
    run()
    np.testing.assert_array_equal(c.to_numpy(), VALUES * 25 + 18)
    np.testing.assert_array_equal(a.to_numpy(), VALUES)


def test_equal_numbers_that_are_written_differently_get_different_programs(gpu):
    x = allocated(gpu)
    launches = [scale(gpu, x, x, factor).launches()[0] for factor in (0, 0.0, -0.0)]
    assert len({launch_source(launch, gpu.device.target) for launch in launches}) == 3


def test_a_failed_build_carries_the_compilers_message(gpu):
    with pytest.raises(DeviceError, match="no_such_name"):
        run_scale(gpu, factor="no_such_name")


def test_a_group_shrinks_until_the_compiler_takes_it(gpu, monkeypatch):
    softmax, x = armpy.layers.SoftmaxDescriptor(), np.zeros((3, 100), np.float32)
    backend = armpy.get_backend(gpu.id, {"schedule": "gpu", "target": "portable128"})
    backend = backend.forcing({}, checks=False)  # or a plainer kernel would stand in
    build, largest = backend.device.programs.get, 16

    def get(source):
        if int(source.partition("reqd_work_group_size(")[2].partition(",")[0]) > largest:
            raise DeviceError("uses too much shared data")
        return build(source)

    monkeypatch.setattr(backend.device.programs, "get", get)
    np.testing.assert_allclose(armpy.run_layer(softmax, x, backend=backend), 0.01, rtol=1e-6)
    largest = 0
    with pytest.raises(DeviceError) as raised:
        armpy.run_layer(softmax, x, backend=backend)
    assert "too much shared data" in str(pickle.loads(pickle.dumps(raised.value)))
