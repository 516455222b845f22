import itertools

import numpy as np
import pytest

import armpy
from armpy import DataType, TensorInfo
from armpy.errors import BackendError
from armpy_opencl.memory.handles import SLACK_BYTES
from support.opencl_launches import INFO, VALUES, allocated, scale


@pytest.mark.parametrize("dtype", list(DataType))
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7), (600, 1000)])
def test_a_handle_keeps_its_values_when_the_caller_reuses_the_array(gpu, dtype, shape):
    values = np.ones(shape, dtype.numpy)
    handle = allocated(gpu, TensorInfo(shape, dtype))
    handle.copy_from(values)
    values[...] = 0
    assert handle.to_numpy().tobytes() == np.ones(shape, dtype.numpy).tobytes()
    assert handle.buffer.size >= values.nbytes + SLACK_BYTES


def test_a_handle_of_another_context_is_refused(gpu):
    name = "portable128" if gpu.device.target.name == "portable" else "portable"
    other = armpy.get_backend(gpu.id, {"target": name})
    with pytest.raises(BackendError, match="another OpenCL device"):
        scale(gpu, allocated(other), allocated(gpu)).post_allocation_configure()


def test_copies_stay_on_the_device_between_arenas_and_buffers_of_their_own(gpu, monkeypatch):
    manager = gpu.create_memory_manager()
    arena = manager.create_arena(4096)
    first, second = (manager.create_view(arena, offset, INFO) for offset in (0, 2048))
    chain = [first, second, allocated(gpu), allocated(gpu), first]
    first.write(VALUES)
    with monkeypatch.context() as patch:
        for each in chain:
            patch.setattr(each, "read", None)
        for source, target in itertools.pairwise(chain):
            source.copy_to(source)
            source.copy_to(target)
            source.write(-VALUES)
    np.testing.assert_array_equal(first.read(), VALUES)
