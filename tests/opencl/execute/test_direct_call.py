"""A short plan runs on its caller's thread, and gives what the driver's threads would."""

import ctypes
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy_opencl.cl_api import cl
from armpy_opencl.execute import dispatch
from support.free_models import free_session, plan_count
from support.graphs import noise

TRIALS = dispatch._TRIALS
X = noise(5, 8)


@pytest.fixture
def launches(opencl, monkeypatch):
    """Makes every direct call win, and lists the kernels that are enqueued all the same."""
    device = armpy.get_backend(opencl).device
    has_entry = device.target.runs_on_host and device.workarounds.keeps_functions
    if not (has_entry and device.limits.has_denormals):
        pytest.skip("the device has no direct call")
    monkeypatch.setattr(dispatch, "_MOST_SECONDS", math.inf)
    monkeypatch.setattr(dispatch, "_ALLOWANCE", math.inf)
    seen, enqueue = [], cl.enqueue_nd_range_kernel

    def recording(queue, kernel, *sizes):
        seen.append(kernel.function_name)
        return enqueue(queue, kernel, *sizes)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", recording)
    return seen


def settled(session, inputs, launches):
    for _ in range(2 * TRIALS):
        session.run(inputs)
    launches.clear()
    return session


def tripling(backend, options=None):
    network = armpy.Network()
    network.add_output("y", network.add_input("x", armpy.TensorInfo(X.shape)) * 3)
    return armpy.load(network, backend, {backend: options or {}})


def running_sums(x, depth):
    for _ in range(depth):
        x = x.apply(layers.CumSumDescriptor(1)) if isinstance(x, armpy.Tensor) else x.cumsum(1)
    return x


@pytest.mark.parametrize("depth", [2, 12], ids=["separate launches", "single launch"])
def test_results_and_faults_need_no_launch(opencl, launches, depth):
    network = armpy.Network()
    sums = running_sums(network.add_input("x", armpy.TensorInfo(X.shape)), depth)
    rows = network.add_input("rows", armpy.TensorInfo((2,), "int32"))
    network.add_output("y", sums.apply(layers.GatherDescriptor(), rows))
    session = settled(armpy.load(network, opencl), {"x": X, "rows": [0, 1]}, launches)
    with pytest.raises(armpy.InputError, match="out of range"):
        session.run({"x": X, "rows": [0, 5]})
    launches.clear()
    for row in range(5):
        x = np.arange(row, row + 40, dtype=np.float32).reshape(X.shape) % 3
        result = session.run({"x": x, "rows": [row, -1]})["y"]
        np.testing.assert_array_equal(result, running_sums(x, depth)[[row, -1]])
    assert not launches


@pytest.mark.parametrize("depth", [2, 12], ids=["separate launches", "single launch"])
def test_free_sizes_and_moved_buffers_reach_the_call(opencl, launches, depth):
    backend = armpy.get_backend(opencl)
    session = free_session(lambda x: running_sums(x, depth), ("n", 8), backends=backend)
    for lengths in (4, 7, 5), (300, 500, 260), (6, 4, 7):
        settled(session, noise(lengths[0], 8), launches)
        for length in lengths:
            x = np.arange(8 * length, dtype=np.float32).reshape(length, 8) % 3
            np.testing.assert_array_equal(session.run(x)["y"], running_sums(x, depth))
        assert "run_steps" not in launches
        assert len(launches) < 2  # a new arena's address is found by a kernel
    assert plan_count(session) == 1


def test_the_call_waits_for_a_copy_on_the_device(opencl, launches):
    from pyopencl.array import to_device

    session = settled(tripling(opencl), X, launches)
    queue = session.backends[0].queue
    for scale in range(20):
        np.testing.assert_array_equal(session.run(to_device(queue, scale * X))["y"], scale * X * 3)
    assert not launches


def test_the_quicker_way_wins_until_the_next_trials(opencl, launches, monkeypatch):
    seconds = {"direct": 1e-5, "enqueued": 5e-5}

    def timed(self, run):
        run()
        return seconds["enqueued" if run is self._enqueue else "direct"]

    def is_direct():
        """Of the runs after the next trials."""
        settled(session, X, launches)
        for _ in range(3):
            np.testing.assert_array_equal(session.run(X)["y"], X * 3)
        assert len(launches) in (0, 3)
        return not launches

    monkeypatch.setattr(dispatch, "_ALLOWANCE", 1)
    monkeypatch.setattr(dispatch, "_SETTLED_RUNS", 3)
    monkeypatch.setattr(dispatch.Dispatcher, "_timed", timed)
    session = tripling(opencl)
    assert is_direct()
    monkeypatch.setattr(dispatch, "_MOST_SECONDS", 1e-3)
    seconds["enqueued"] = 5e-3  # as behind another session's long run
    assert is_direct()
    seconds.update(direct=9e-5, enqueued=5e-5)
    assert not is_direct()
    seconds["enqueued"] = 2e-4
    assert is_direct()


@pytest.mark.parametrize(("most_seconds", "options"), [(0, {}), (1e9, {"single_launch": False})])
def test_a_long_plan_or_an_option_rules_it_out(
    opencl, launches, monkeypatch, most_seconds, options
):
    monkeypatch.setattr(dispatch, "_MOST_SECONDS", most_seconds)
    settled(tripling(opencl, options), X, launches).run(X)
    assert len(launches) == 1


@pytest.mark.parametrize(("stack_bytes", "expected"), [(256 << 10, 1), (4 << 20, 0)])
def test_a_thread_with_a_small_stack_enqueues(opencl, launches, stack_bytes, expected):
    session = settled(tripling(opencl), X, launches)
    usual = threading.stack_size(stack_bytes)
    try:
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(session.run, X).result()
    finally:
        threading.stack_size(usual)
    np.testing.assert_array_equal(result["y"], X * 3)
    assert len(launches) == expected


def test_the_callers_rounding_mode_is_neither_used_nor_lost(opencl, launches):
    session, system = settled(tripling(opencl), X, launches), ctypes.CDLL("libm.so.6")
    nearest, upward = 0, 0x800
    system.fesetround(upward)
    try:
        result, rounded_up = session.run(X)["y"], X * 3
    finally:
        system.fesetround(nearest)
    np.testing.assert_array_equal(result, X * 3)
    assert (rounded_up > result).any()
    assert not launches


@pytest.mark.slow
def test_the_code_stays_loaded_when_the_driver_drops_it(opencl, launches):
    session = settled(tripling(opencl), X, launches)
    queue = session.backends[0].queue
    source = "__kernel void idle() {}"
    kernel = cl.Kernel(cl.Program(queue.context, source).build(), "idle")
    for group in range(1, 140):  # PoCL loads a library for each size
        cl.enqueue_nd_range_kernel(queue, kernel, (group,), (group,)).wait()
    launches.clear()
    np.testing.assert_array_equal(session.run(X)["y"], X * 3)
    assert not launches
