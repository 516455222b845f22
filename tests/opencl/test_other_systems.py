"""GpuAcc on a system that has no Linux calls."""

import subprocess
import sys

SCRIPT = """
import ctypes, importlib, os, pkgutil, signal
import numpy, pyopencl

ctypes.CDLL = None
del os.RTLD_NOLOAD, signal.pthread_sigmask, signal.SIGBUS

import armpy_opencl

for module in pkgutil.walk_packages(armpy_opencl.__path__, "armpy_opencl."):
    importlib.import_module(module.name)
"""


def test_importing_it_calls_no_c_library():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
