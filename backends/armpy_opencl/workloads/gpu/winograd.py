"""The steps before and after the matrix products of Winograd's convolution."""

from __future__ import annotations

from armpy_opencl.workloads.common.winograd import (
    PixelPeaksWorkload,
    WinogradInputWorkload,
    WinogradOutputWorkload,
)
from armpy_opencl.workloads.gpu.task_sizing import GpuTasks


class GpuPixelPeaksWorkload(GpuTasks, PixelPeaksWorkload):
    """A work-item takes one pixel."""


class GpuWinogradInputWorkload(GpuTasks, WinogradInputWorkload):
    """A work-item transforms one channel of one tile."""


class GpuWinogradOutputWorkload(GpuTasks, WinogradOutputWorkload):
    """A work-item finishes one filter of one tile."""
