import logging
import pickle
import threading
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import numpy as np
import pytest

import armpy
from armpy import DataType, QueueDescriptor, TensorInfo
from armpy.backend import registry
from armpy.errors import BackendError, DeviceError, InputError
from armpy.layers import ElementwiseUnaryDescriptor
from armpy_opencl.compile.templates import lookup
from armpy_opencl.driver import cl
from armpy_opencl.execute.launch import Buffer, Launch
from armpy_opencl.execute.source import launch_source
from armpy_opencl.memory.handles import SLACK_BYTES
from armpy_opencl.pocl.checksums import PoclCache
from armpy_opencl.workloads.base import KernelWorkload

lookup.put_string(
    "test_scale.cl.mako",
    """<%def name="helpers()">
${target.function()} float ${prefix}scaled(float v) { return v * ${factor}; }
</%def><%def name="body()">
if (x[task] < 0) *fault = 1;
y[task] = ${prefix}scaled(x[task]) + step;
</%def>""",
)
VALUES = np.arange(70, dtype=np.float32)
INFO = TensorInfo(VALUES.shape, DataType.FLOAT32)


class Scale(KernelWorkload):
    factor = 2

    def launches(self):
        x, y = Buffer(self.inputs[0]), Buffer(self.outputs[0], written=True)
        parameters, tasks = {"factor": self.factor}, x.handle.info.size
        return [
            Launch("test_scale", parameters, {"x": x, "y": y}, {"step": 3}, tasks, fault="negative")
        ]


@pytest.fixture
def gpu(opencl):
    return armpy.get_backend(opencl)


def allocated(gpu, info=INFO):
    handle = gpu.create_tensor_handle_factory().create_tensor_handle(info)
    handle.allocate()
    return handle


def scale(gpu, x, y, factor=2):
    workload = Scale(QueueDescriptor(ElementwiseUnaryDescriptor("abs"), [x], [y]), gpu)
    workload.factor = factor
    return workload


def run_scale(gpu, values=VALUES, factor=2):
    x, y = allocated(gpu), allocated(gpu)
    workload = scale(gpu, x, y, factor)
    x.copy_from(values)
    workload.post_allocation_configure()
    workload.execute()
    return y


@pytest.mark.parametrize("dtype", list(DataType))
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7), (600, 1000)])
def test_a_handle_keeps_its_values_when_the_caller_reuses_the_array(gpu, dtype, shape):
    values = np.ones(shape, dtype.numpy)
    handle = allocated(gpu, TensorInfo(shape, dtype))
    handle.copy_from(values)
    values[...] = 0
    assert handle.to_numpy().tobytes() == np.ones(shape, dtype.numpy).tobytes()
    assert handle.buffer.size >= values.nbytes + SLACK_BYTES


def test_every_device_computes_or_says_why_not(gpu):
    for line in gpu.list_devices():
        try:
            chosen = armpy.get_backend(gpu.id, {"device": line.split()[0]})
        except BackendError as error:
            assert "Portable Computing Language" not in line, error
        else:
            np.testing.assert_array_equal(run_scale(chosen).to_numpy(), VALUES * 2 + 3)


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


def test_a_fault_is_raised_once_and_only_in_the_thread_that_caused_it(gpu):
    x, y = allocated(gpu), allocated(gpu)
    run = gpu.create_sequence([scale(gpu, x, y)])
    x.copy_from(-VALUES)
    run()
    results = []
    other = threading.Thread(target=lambda: results.append(run_scale(gpu).to_numpy()))
    other.start()
    other.join()
    np.testing.assert_array_equal(results, [VALUES * 2 + 3])
    with pytest.raises(InputError, match="negative"):
        y.read()
    x.copy_from(VALUES)
    run()
    np.testing.assert_array_equal(y.read(), VALUES * 2 + 3)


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
    backend.ledger.checks = False  # or a plainer kernel would stand in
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


def test_a_failed_wait_is_not_blamed_on_the_next_run(gpu, monkeypatch):
    def refuse(*arguments, **options):
        raise cl.RuntimeError("OUT_OF_RESOURCES")

    y = run_scale(gpu)
    gpu.device.faults.events[0] = [SimpleNamespace(command_execution_status=-5)]
    with monkeypatch.context() as patch, pytest.raises(DeviceError, match="OUT_OF_RESOURCES"):
        patch.setattr(cl, "enqueue_copy", refuse)
        y.read()
    np.testing.assert_array_equal(run_scale(gpu).to_numpy(), VALUES * 2 + 3)


def test_a_failed_copy_on_the_device_gives_no_stale_values(gpu, monkeypatch):
    array = pytest.importorskip("pyopencl.array").to_device(gpu.queue, VALUES)
    source, x = gpu.create_tensor_handle_factory().wrap_array(array, "x"), allocated(gpu)
    with monkeypatch.context() as patch:
        failed = SimpleNamespace(command_execution_status=-5)
        patch.setattr(cl, "enqueue_copy", lambda *arguments, **options: failed)
        source.copy_to(x)
    with pytest.raises(DeviceError, match="status -5"):
        x.read()


def test_an_outside_backend_that_fails_to_import_spares_the_others(gpu, monkeypatch, caplog):
    point = EntryPoint("Broken", "no_such_package:Backend", registry.ENTRY_POINT_GROUP)
    monkeypatch.setitem(registry._entries(), "broken", registry._Entry(point.name, point.load))
    assert registry.choose_backends(None)[0].id == gpu.id
    assert "Broken failed to load: ModuleNotFoundError" in caplog.text


def test_a_handle_of_another_context_is_refused(gpu):
    name = "portable128" if gpu.device.target.name == "portable" else "portable"
    other = armpy.get_backend(gpu.id, {"target": name})
    with pytest.raises(BackendError, match="another OpenCL device"):
        scale(gpu, allocated(other), allocated(gpu)).post_allocation_configure()
