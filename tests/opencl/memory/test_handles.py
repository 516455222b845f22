import numpy as np
import pytest

import armpy
from armpy import DataType, TensorInfo
from armpy.errors import BackendError
from armpy_opencl.memory.handles import SLACK_BYTES
from support.opencl_launches import allocated, scale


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
