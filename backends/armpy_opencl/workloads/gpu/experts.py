"""The product of a mixture of experts."""

from __future__ import annotations

from armpy_opencl.workloads.common.expert_matmul import ExpertMatMulWorkload
from armpy_opencl.workloads.gpu.task_sizing import GpuTasks


class GpuExpertMatMulWorkload(GpuTasks, ExpertMatMulWorkload):
    """A work-item computes a few units of one expert."""
