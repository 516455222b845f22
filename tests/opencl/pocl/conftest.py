import sys

import pytest

import armpy
from armpy_opencl.pocl.workarounds import PoclWorkarounds


@pytest.fixture
def pocl(opencl):
    opened = armpy.get_backend(opencl).device
    if not (
        isinstance(opened.workarounds, PoclWorkarounds)
        and opened.is_cpu
        and sys.platform == "linux"
    ):
        pytest.skip("the device is not PoCL's processor on Linux")
