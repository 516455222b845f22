"""Softmax and layer normalisation. A task finishes each of its rows while it is in the cache."""

from __future__ import annotations

from typing import Any

from armpy import (
    DataType,
)
from armpy_opencl.execute.launch import Buffer, Launch
from armpy_opencl.schedule.common.rounding import ceil_div
from armpy_opencl.workloads.common.normalization import NormalizationWorkload
from armpy_opencl.workloads.common.short_rows import (
    LONGEST_SOFTMAX,
    is_short_softmax,
    short_rows_launch,
)
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks

_ELEMENTS_PER_TASK = 4096


class CpuNormalizationWorkload(CpuTasks, NormalizationWorkload):
    def width_for(self, length: int) -> int:
        return self.vector_width(DataType.FLOAT32)

    def launch_for(
        self, parameters: dict[str, Any], buffers: dict[str, Buffer], scalars: dict[str, Any]
    ) -> Launch:
        if parameters["form"] == "softmax" and is_short_softmax(self.inputs[0].info.shape):
            return short_rows_launch(self, parameters | {"longest": LONGEST_SOFTMAX}, scalars)
        task_rows = ceil_div(_ELEMENTS_PER_TASK, scalars["row_length"])
        tasks = ceil_div(scalars["rows"], task_rows)
        return Launch(
            "normalize_rows", parameters, buffers, scalars | {"task_rows": task_rows}, tasks, True
        )
