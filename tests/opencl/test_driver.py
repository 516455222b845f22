import pytest

from armpy.errors import DeviceError
from armpy_opencl.cl_api import cl, device_errors


def test_an_error_names_its_cure():
    with pytest.raises(DeviceError, match="smaller inputs"), device_errors("run"):
        raise cl.MemoryError("MEM_OBJECT_ALLOCATION_FAILURE")
