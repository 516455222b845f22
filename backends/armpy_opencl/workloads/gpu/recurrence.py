"""Recurrence. A work-group takes one sample of one direction through the steps."""

from __future__ import annotations

from typing import Any

from armpy import WorkloadInfo
from armpy.sizes import at_least
from armpy_opencl.execute.launch import Launch, Launches
from armpy_opencl.schedule.common.rounding import ceil_div, power_of_two_within
from armpy_opencl.workloads.common.linear_attention import LinearAttentionWorkload
from armpy_opencl.workloads.common.recurrence import RecurrenceWorkload
from armpy_opencl.workloads.gpu.task_sizing import GpuTasks
from armpy_opencl.workloads.gpu.watchdog import WatchdogLimit, launch_count
from armpy_opencl.workloads.gpu.work_groups import group_size

#: How often a work-item may wait for memory in one launch. That is about a quarter of a second, and
#: Windows resets a GPU after two seconds.
_MOST_WAITS = 1 << 21
#: What a layer of the step costs with its barrier, in such waits.
_LAYER_WAITS = 16
_SMALLEST_GROUP = 32
#: The columns of a product that one work-item computes.
_PRODUCT_WIDTH = 4


class GpuRecurrenceWorkload(RecurrenceWorkload):
    def launches(self) -> Launches:
        layout, group = self.layout, self._group()
        task_rows = self.batch if layout.mixes_samples else 1
        tasks = self.directions * (1 if layout.mixes_samples else self.batch)
        rounds = ceil_div(tasks, self.device.compute_units)
        count = launch_count(self.steps, rounds * task_rows * self._step_waits(group), _MOST_WAITS)
        stride = ceil_div(self.steps, count)
        parameters = {"layout": layout, "product_width": _PRODUCT_WIDTH}
        buffers, scalars = self.buffers(), self.scalars(task_rows) | {"stride": stride}
        return [
            Launch(
                "team_recurrence",
                parameters,
                buffers,
                scalars | {"first_step": start},
                tasks * at_least(self.steps, start + 1),
                group=group,
            )
            for start in (stride * number for number in range(count))
        ]

    def _group(self) -> int:
        widths = [
            ceil_div(each.result.width, _PRODUCT_WIDTH if each in self.layout.products else 1)
            for each in self.layout.layers
        ]
        wanted = power_of_two_within(2 * max(widths) - 1)
        return min(max(wanted, _SMALLEST_GROUP), group_size(self))

    def _step_waits(self, group: int) -> int:
        """About how many times a work-item waits for memory in one step of one sample."""
        waits = 0
        for each in self.layout.layers:
            width, depth = each.result.width, each.inputs[0].width if each.inputs else 0
            if each in self.layout.products:
                waits += depth * ceil_div(width, group * _PRODUCT_WIDTH)
            elif width == 1:  # one work-item reduces a whole row
                waits += depth
            waits += _LAYER_WAITS * ceil_div(width, group)
        return waits


class GpuLinearAttentionWorkload(WatchdogLimit, GpuTasks, LinearAttentionWorkload):
    """A work-item takes one vector of a state's columns."""

    @classmethod
    def steps(cls, layer: Any, info: WorkloadInfo) -> int:
        """For each token, it goes down its columns three times."""
        _, tokens, _, key_size = info.inputs[0].shape
        return 3 * tokens * key_size
