"""Layers that find and order elements by their values."""

from __future__ import annotations

from armpy_opencl.workloads.common.nonzero import NonZeroWorkload


class GpuNonZeroWorkload(NonZeroWorkload):
    """The largest tensor gives parts of half a million elements, which no watchdog minds."""

    most_parts = 2048
    shortest_part = 64
