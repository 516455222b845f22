"""Non-maximum suppression and RoiAlign."""

from __future__ import annotations

from typing import Any

from armpy import DataType, TensorInfo, WorkloadInfo
from armpy.sizes import at_least, largest, smallest
from armpy.tensor import Shape
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.common.rounding import ceil_div
from armpy_opencl.workloads.common.roi_align import RoiAlignWorkload
from armpy_opencl.workloads.common.suppression import SuppressionWorkload
from armpy_opencl.workloads.gpu.task_sizing import GpuTasks
from armpy_opencl.workloads.gpu.watchdog import WatchdogLimit
from armpy_opencl.workloads.gpu.work_groups import group_size

#: The rounds of suppression are shared among at most this many launches, for the watchdog's sake.
_MOST_LAUNCHES = 32
#: A launch is cut to about this many steps, counting those of groups that wait for their turn.
_STEPS_PER_LAUNCH = 1 << 21
#: The smallest work-group that any vendor prefers.
_SMALL_GROUP = 64


def _steps_per_round(size: int, group: int) -> int:
    """A work-item goes through its list twice, and the group finds its best box by a tree."""
    return 2 * ceil_div(size, group) + group.bit_length()


class GpuSuppressionWorkload(WatchdogLimit, SuppressionWorkload):
    """A work-group takes a line, and keeps one box in each round."""

    @classmethod
    def steps(cls, layer: Any, info: WorkloadInfo) -> int:
        size = info.inputs[1].shape[2]
        rounds = ceil_div(smallest(layer.max_boxes, size), _MOST_LAUNCHES)
        return rounds * _steps_per_round(size, _SMALL_GROUP)

    def launches(self) -> Launches:
        group, lines = group_size(self), self.lines
        longest_list = ceil_div(self.size, group)

        def for_each_line(shape: Shape, dtype: DataType) -> Buffer:
            return Buffer(self.create_scratch(TensorInfo((lines, *shape), dtype)), True)

        buffers = self.buffers | {
            "lists": for_each_line((longest_list, group), DataType.INT32),
            "lengths": for_each_line((group,), DataType.INT32),
        }
        if self.is_soft:
            buffers["decayed"] = for_each_line((self.size,), DataType.FLOAT32)
        scalars = self.scalars | {"longest_list": longest_list}
        steps = _steps_per_round(self.size, group) * ceil_div(lines, self.device.compute_units)
        rounds = largest(_STEPS_PER_LAUNCH // steps, ceil_div(self.most_kept, _MOST_LAUNCHES), 1)
        return [
            Launch(
                "team_suppress_boxes",
                self.parameters,
                buffers,
                scalars
                | {"first_round": first, "end_round": smallest(first + rounds, self.most_kept)},
                # The first launch writes the counts, even if there are no boxes.
                lines * at_least(largest(self.most_kept, 1), first + 1),
                group=group,
            )
            for first in (number * rounds for number in range(_MOST_LAUNCHES))
        ]


class GpuRoiAlignWorkload(WatchdogLimit, GpuTasks, RoiAlignWorkload):
    most_vectors = 1

    @classmethod
    def steps(cls, layer: Any, info: WorkloadInfo) -> int:
        """Without a sampling ratio, a bin may have a sample for each pixel."""
        _, height, width, _ = info.inputs[0].shape
        return layer.sampling_ratio**2 or height * width
