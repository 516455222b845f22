"""The compiler's code can leave resident memory, and still works afterwards."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import armpy


def resident_file_bytes():
    return int(re.findall(r"RssFile:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


@pytest.mark.opencl
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_compiler_leaves_and_returns():
    backend = armpy.get_backend("GpuAcc")
    if backend.device.cl.platform.name != "Portable Computing Language":
        pytest.skip("this is PoCL's workaround")
    backend.device.programs.get("kernel void before_release(global int *x) { *x = 1; }")
    before = resident_file_bytes()
    backend.device.workarounds.release_idle_memory()
    assert resident_file_bytes() < before - (4 << 20)
    layer = armpy.layers.ElementwiseDescriptor(lambda x: x * 3 - x * x)
    assert armpy.run_layer(layer, np.float32([1, 5]), backend=backend).tolist() == [2, -10]
