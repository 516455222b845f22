"""GpuAcc: runs layers as OpenCL kernels that it writes for the device in front of it."""

from armpy.garbage_collection import collector_paused

with collector_paused():
    from armpy_opencl.backend import OpenClBackend

__all__ = ["OpenClBackend"]
