"""Sizes the work-groups whose work-items cooperate, and the teams within them.

A team is the work-items of a group that share one result; see kernels/gpu/teams.cl.mako.
"""

from __future__ import annotations

from armpy.sizes import per_request
from armpy_opencl.schedule.common.rounding import ceil_div, power_of_two_within
from armpy_opencl.workloads.base import KernelWorkload

#: Phones' GPUs hold few work-items at once, and their barriers are slow.
_GROUP_BY_VENDOR = {"nvidia": 256, "amd": 256, "arm": 64, "qualcomm": 64}
_USUAL_GROUP = 128
#: A member that reads fewer vectors than this spends most of its time at barriers.
_FEWEST_READS = 2


def group_size(workload: KernelWorkload) -> int:
    preferred = _GROUP_BY_VENDOR.get(workload.device.vendor, _USUAL_GROUP)
    return power_of_two_within(min(preferred, workload.work_group_limit))


@per_request
def team_size(reads: int, most: int) -> int:
    """How many work-items share the reads that make one result."""
    return power_of_two_within(min(reads // _FEWEST_READS, most))


@per_request
def groups_for(results: int, group: int, team: int) -> int:
    """How many work-groups it takes to give each result a team."""
    return ceil_div(results, group // team)
