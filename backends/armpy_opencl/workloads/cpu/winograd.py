"""The steps before and after the matrix products of Winograd's convolution."""

from __future__ import annotations

from armpy_opencl.workloads.common.winograd import (
    PixelPeaksWorkload,
    WinogradInputWorkload,
    WinogradOutputWorkload,
)
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks


class CpuPixelPeaksWorkload(CpuTasks, PixelPeaksWorkload):
    """A task takes a run of pixels."""


class CpuWinogradInputWorkload(CpuTasks, WinogradInputWorkload):
    """A task transforms a run of tiles, a vector of channels at a time."""


class CpuWinogradOutputWorkload(CpuTasks, WinogradOutputWorkload):
    """A task finishes a run of tiles, a vector of filters at a time."""
