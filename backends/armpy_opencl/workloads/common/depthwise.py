"""A convolution with one filter for each channel."""

from __future__ import annotations

import math
from collections.abc import Mapping

from armpy_opencl.execute.launch import Buffer, Launch
from armpy_opencl.schedule.common.rounding import ceil_div
from armpy_opencl.workloads.common.epilogue import EpilogueWorkload

#: How many output pixels of a line one tile covers, unless the choice says otherwise.
_DEFAULT_COLUMNS = 7
#: A window up to this wide is unrolled.
_MOST_UNROLLED_TAPS = 7


class DepthwiseWorkload(EpilogueWorkload):
    def depthwise_launch(self, more_scalars: Mapping[str, int], **more_buffers: Buffer) -> Launch:
        geometry, sums = self.descriptor.geometry, self.descriptor.sums
        choice, weights = self.descriptor.choice, self.inputs[1]
        window = weights.info.shape[:2]
        columns = choice.tile[0] or _DEFAULT_COLUMNS
        line_tiles = ceil_div(sums.shape[2], columns)
        count = math.prod(sums.shape[:2]) * line_tiles
        # A depthwise multiply-add costs several dense ones, because it hardly reuses what it loads.
        cost = 4 * math.prod(window) * sums.size
        vectors = ceil_div(sums.shape[-1], self.lanes)
        tasks, task_scalars = self.image_tasks(count, vectors, cost)
        zero_point, _ = geometry.zero_points or (0, 0)
        parameters = {
            "tile_columns": columns,
            "weight_type": weights.info.dtype,
            "taps": window[1] if window[1] <= _MOST_UNROLLED_TAPS else 1,
            "stride_across": geometry.stride[1],
            "dilation_across": geometry.dilation[1],
        }
        scalars = self.window_scalars(window) | {
            **task_scalars,
            "line_tiles": line_tiles,
            "zero_point": zero_point,
            **more_scalars,
        }
        return self.epilogue_launch("depthwise", parameters, scalars, tasks, **more_buffers)
