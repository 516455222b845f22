"""GpuAcc: runs layers as OpenCL kernels that it writes for the device in front of it."""

from armpy_opencl.backend import OpenClBackend

__all__ = ["OpenClBackend"]
