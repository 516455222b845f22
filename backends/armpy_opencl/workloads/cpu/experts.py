"""The product of a mixture of experts."""

from __future__ import annotations

from armpy_opencl.workloads.common.expert_matmul import ExpertMatMulWorkload
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks


class CpuExpertMatMulWorkload(CpuTasks, ExpertMatMulWorkload):
    """A task computes many units of one expert."""
