import gc
import sys

import numpy as np
import pytest

import armpy
from armpy import layers, sizes
from armpy_opencl import OpenClBackend
from armpy_opencl.cl_api import cl
from armpy_opencl.compile.templates import lookup
from armpy_opencl.execute.launch import Buffer, Launch, typed_scalar
from armpy_opencl.workloads.base import KernelWorkload
from support.free_models import free_session, only_stage, plan_count
from support.graphs import noise

WEIGHTS = noise(16, 16) / 4


def deep(x):
    """Enough launches to run as one. The maximum needs scratch, and a size is an operand."""
    for _ in range(5):
        x = (x @ WEIGHTS)[:, ::-1]
    return x - x.max(1)[:, None] + 1 / (x * x + x.shape[1])


def expected(x):
    return deep(x.astype(np.float64))


def deep_session(backend):
    return free_session(deep, ("batch", "length", 16), backends=backend)


@pytest.mark.parametrize(
    "options",
    [{"schedule": "cpu"}, {"schedule": "cpu", "single_launch": False}, {"schedule": "gpu"}],
)
def test_a_series_of_shapes_leaves_nothing_over_and_compiles_nothing(opencl, options):
    backend = armpy.get_backend(opencl, options)
    session, random = deep_session(backend), np.random.default_rng(0)
    session.run(noise(2, 9, 16))
    programs = set(backend.device.programs._built)
    for length in random.permutation([5, 6, 31, 64, 700, 9000]):
        x = noise(random.integers(1, 4), length, 16)
        session.run(np.full((3, x.shape[1] + 5, 16), np.nan, np.float32))
        result = session.run(x)["y"]
        np.testing.assert_allclose(result, expected(x), atol=1e-4)
        np.testing.assert_array_equal(result, deep_session(backend).run(x)["y"])
    assert plan_count(session) == 1
    assert set(backend.device.programs._built) == programs

    times = only_stage(session).create_timer()()
    assert all(each.seconds > 0 and each.kernels for each in times)
    np.testing.assert_allclose(session.run(x[:1, :5])["y"], expected(x[:1, :5]), atol=1e-4)


def test_a_tensor_that_outgrows_the_device_falls_back_only_at_that_size(opencl):
    backend = armpy.get_backend(opencl, {"limits": "largest_allocation=65536"})
    session = free_session(np.negative, ("n",), backends=[backend, armpy.get_backend("CpuRef")])
    # 15,000 floats fit, though not with headroom.
    for length, used in (10, opencl), (15_000, opencl), (17_000, "CpuRef"), (20, opencl):
        np.testing.assert_array_equal(session.run(noise(length))["y"], -noise(length))
        assert only_stage(session).backend.id == used
    assert plan_count(session) == 2


lookup.put_string(
    "test_sizes.cl.mako",
    """<%def name="body()">y[task] = x[task] + ${offset} + whole + real + (wide >> 32);</%def>""",
)


class AddSizes(KernelWorkload):
    """Stands in for a running sum, and adds what `added` makes of the input's length."""

    def launches(self):
        [x], [y] = self.inputs, self.outputs
        given = {"offset": 0, "whole": 0, "real": 0, "wide": 0, "tasks": x.info.size}
        given |= self.backend.added(x.info.size)
        scalars = {
            "whole": given["whole"],
            "real": typed_scalar(given["real"], np.float32),
            "wide": typed_scalar(given["wide"], np.int64),
        }
        buffers = {"x": Buffer(x), "y": Buffer(y, written=True)}
        launch = Launch("test_sizes", {"offset": given["offset"]}, buffers, scalars, given["tasks"])
        return [launch] * self.backend.repeats


@pytest.fixture(params=[1, 12], ids=["apart", "joined"])
def adding(opencl, request):
    def session_for(added):
        backend = OpenClBackend().forcing({}, checks=False)
        backend.workloads = {layers.CumSumDescriptor: AddSizes}
        backend.added, backend.repeats = added, request.param
        return free_session(lambda x: x.apply(layers.CumSumDescriptor(0)), ("n",), backends=backend)

    return session_for


def added_at(session, length):
    [value] = set(session.run(np.zeros(length, np.float32))["y"].tolist())
    return value


def test_a_size_is_passed_as_any_type(adding):
    session = adding(lambda n: {"whole": -n, "real": 10 * n, "wide": n * (100 << 32)})
    assert [added_at(session, n) for n in (3, 70, 1)] == [327, 7630, 109]
    assert plan_count(session) == 1


def test_an_argument_beyond_32_bits_is_refused(adding):
    session = adding(lambda n: {"whole": n << 24})
    assert added_at(session, 2) == 1 << 25
    with pytest.raises(armpy.UnsupportedError, match="2,147,483,648 at these sizes"):
        added_at(session, 128)
    assert added_at(session, 127) == 127 << 24


def test_a_size_in_a_kernels_source_is_pinned(adding):
    session = adding(lambda n: {"offset": n // 8})
    assert [added_at(session, n) for n in (3, 7, 9, 2)] == [0, 0, 1, 0]
    assert plan_count(session) == 2


def test_a_launch_may_have_no_task_in_some_requests(adding):
    session = adding(lambda n: {"whole": n, "tasks": n * sizes.at_least(n, 5)})
    session.run(np.zeros(2, np.float32))
    assert added_at(session, 6) == 6
    assert added_at(session, 5) == 5
    assert added_at(session, 4) == 5  # nothing has been written
    assert plan_count(session) == 1


def test_no_launch_is_so_wide_that_the_driver_compiles_again(adding, monkeypatch):
    grids, enqueue = [], cl.enqueue_nd_range_kernel

    def recording(queue, kernel, grid, group):
        grids.append(grid)
        return enqueue(queue, kernel, grid, group)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", recording)
    session = adding(lambda n: {"whole": n})
    lengths = [200_001, 3, 65_535, 65_472]
    assert [added_at(session, n) for n in lengths] == lengths
    assert max(map(max, grids)) <= session.backends[0].device.programs.widest_grid


def test_a_programs_own_workload_gets_plain_integers(opencl):
    class OnHost(armpy.IWorkload):
        def run(self):
            self.outputs[0].write(np.cumsum(self.inputs[0].read()))

    backend = OpenClBackend().forcing({}, checks=False)
    backend.workloads = {layers.CumSumDescriptor: OnHost}
    session = free_session(lambda x: x.apply(layers.CumSumDescriptor(0)), ("n",), backends=backend)
    for n in 3, 5:
        assert session.run(np.ones(n, np.float32))["y"].tolist() == list(range(1, n + 1))
    assert plan_count(session) == 1


def test_half_precision_serves_every_size(opencl):
    backend = armpy.get_backend(opencl, {"precision": "float16"})
    session = free_session(lambda x: x @ WEIGHTS @ WEIGHTS, ("n", 16), backends=backend)
    for n in 9, 200, 5:
        x = noise(n, 16)
        np.testing.assert_allclose(session.run(x)["y"], x @ WEIGHTS @ WEIGHTS, atol=2e-2)
    assert plan_count(session) == 1
    assert only_stage(session).workloads[0].outputs[0].info.dtype == np.float16


def test_an_idle_plan_gives_up_its_memory_and_still_works(adding):
    session = adding(lambda n: {"offset": int(n > 1000)})
    assert added_at(session, 300_000) == 1
    idle = only_stage(session)
    arena = idle.inputs[0][1].root
    for _ in range(130):
        assert added_at(session, 5) == 0
    assert idle.arena_bytes < 1000
    assert (sys.getrefcount(arena), arena.reference_count) == (2, 1)  # only this test holds it
    assert added_at(session, 300_000) == 1
    assert only_stage(session) is idle


def test_closing_frees_the_arenas_without_the_garbage_collector(adding):
    session = adding(lambda n: {})
    gc.disable()
    try:
        for length in 5, 500:
            added_at(session, length)
        arena = only_stage(session).inputs[0][1].root
        session.close()
        assert (sys.getrefcount(arena), arena.reference_count) == (2, 1)
    finally:
        gc.enable()
