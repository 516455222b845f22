"""Layers that find and order elements by their values."""

from __future__ import annotations

from armpy_opencl.workloads.common.nonzero import NonZeroWorkload


class CpuNonZeroWorkload(NonZeroWorkload):
    most_parts = 256
    shortest_part = 16384
