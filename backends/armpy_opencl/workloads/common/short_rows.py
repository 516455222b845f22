"""Softmax and ArgMinMax over a few classes, with a row in each lane of a vector."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from armpy import DataType, WorkloadInfo
from armpy.sizes import surely_at_least
from armpy.tensor import Shape
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.common.typical_sizes import typical
from armpy_opencl.workloads.common.task_sizing import TaskSizing
from armpy_opencl.workloads.context import WorkloadContext

#: In longer rows, vectors that lie along a row are quicker.
LONGEST_SOFTMAX, _LONGEST_SEARCH = 12, 40
#: With fewer rows, a softmax shares the program of the model's longer ones.
_FEWEST_SOFTMAX_ROWS = 64


def is_short_softmax(shape: Shape) -> bool:
    is_short = surely_at_least(LONGEST_SOFTMAX, shape[-1])
    return is_short and typical(math.prod(shape[:-1])) >= _FEWEST_SOFTMAX_ROWS


def short_rows_launch(
    workload: TaskSizing, parameters: Mapping[str, Any], scalars: Mapping[str, Any]
) -> Launch:
    """A launch over the last axis of the workload's input."""
    [x], [y] = workload.inputs, workload.outputs
    *outer, length = x.info.shape
    width = 1 if workload.spread else workload.vector_width(DataType.FLOAT32)
    tiles = workload.task_tiles((1, math.prod(outer)), (1, width), reads=length)
    return Launch(
        "short_rows",
        {**parameters, "source_type": x.info.dtype, "result_type": y.info.dtype, "width": width},
        {"source": Buffer(x), "result": Buffer(y, written=True)},
        {**scalars, **tiles.scalars, "row_length": length},
        tiles.count,
        coarse=not workload.spread,
    )


class ArgMinMaxWorkload(TaskSizing):
    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        [x] = info.inputs
        is_short = x.rank > 0 and surely_at_least(_LONGEST_SEARCH, x.shape[-1])
        if not is_short or descriptor.searched_axes(x.rank) != (x.rank - 1,):
            return f"its kernel is for a last axis of up to {_LONGEST_SEARCH} elements"
        is_plain = not (x.is_per_axis or x.dtype.is_half or x.dtype is DataType.BOOLEAN)
        if not is_plain or descriptor.function == "absolute_max":
            return "its kernel compares plain numbers"
        return super().why_unsupported(descriptor, info, backend)

    def launches(self) -> Launches:
        layer = self.descriptor
        parameters = {"form": str(layer.function), "exp": None, "select_last": layer.select_last}
        return [short_rows_launch(self, parameters, {})]
