"""Sizes the work-groups of cooperative kernels, and the teams of kernels/gpu/teams.cl.mako."""

from __future__ import annotations

from armpy_opencl.workloads.base import KernelWorkload

#: Phones' GPUs hold few work-items at once, and their barriers are slow.
_GROUP_BY_VENDOR = {"nvidia": 256, "amd": 256, "arm": 64, "qualcomm": 64}
_USUAL_GROUP = 128
#: A member that reads fewer vectors than this spends most of its time at barriers.
_FEWEST_READS = 2


def power_of_two_within(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)


def group_size(workload: KernelWorkload) -> int:
    preferred = _GROUP_BY_VENDOR.get(workload.device.vendor, _USUAL_GROUP)
    return power_of_two_within(min(preferred, workload.work_group_limit))


def team_size(reads: int, most: int) -> int:
    """How many work-items share the reads that make one result."""
    return power_of_two_within(min(reads // _FEWEST_READS, most))
