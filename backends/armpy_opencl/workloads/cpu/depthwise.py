"""Convolutions with one filter for each channel."""

from __future__ import annotations

import math

import numpy as np

from armpy import TensorInfo
from armpy.sizes import largest, smallest
from armpy_opencl.execute.launch import Buffer, Launches
from armpy_opencl.memory.handles import OpenClTensorHandle
from armpy_opencl.schedule.common.rounding import ceil_div
from armpy_opencl.workloads.common.depthwise import DepthwiseWorkload
from armpy_opencl.workloads.common.epilogue import EpilogueWorkload
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks

#: The cache lines of a tile this wide stay in the first-level cache from one pass to the next.
_MOST_TILE_COLUMNS = 64


class CpuDepthwiseWorkload(CpuTasks, DepthwiseWorkload):
    """For windows that are too large to slide."""

    def launches(self) -> Launches:
        return [self.depthwise_launch({})]


class SlidingDepthwiseWorkload(CpuTasks, EpilogueWorkload):
    def launches(self) -> Launches:
        layer, x = self.descriptor, self.inputs[0].info
        geometry, window = layer.geometry, layer.window
        images, height, width, filters = layer.sums.shape
        stride_down, spacing_down = layer.without_dilation(0)
        stride_across, spacing_across = layer.without_dilation(1)
        spacing_down, spacing_across = _within(spacing_down, height), _within(spacing_across, width)
        columns = ceil_div(width, spacing_across)
        pieces = largest(ceil_div(columns, _MOST_TILE_COLUMNS), 1)
        tiles_down = ceil_div(height, layer.tile_lines * spacing_down) * spacing_down
        passes = images * tiles_down * pieces * spacing_across * ceil_div(filters, self.lanes)
        # A depthwise multiply-add costs several dense ones, because it hardly reuses what it loads.
        tasks = smallest(passes, self.wanted_tasks(4 * math.prod(window) * layer.sums.size))
        zero_point, _ = geometry.zero_points or (0, 0)
        border = OpenClTensorHandle(TensorInfo((self.lanes,), x.dtype), self.device)
        border.allocate()
        border.copy_from(np.full(self.lanes, zero_point, x.dtype.numpy))
        parameters = {
            "window": window,
            "stride_down": stride_down,
            "stride_across": stride_across,
            "tile_lines": layer.tile_lines,
        }
        scalars = {
            "height": x.shape[1],
            "width": x.shape[2],
            "output_height": height,
            "output_width": width,
            "pad_top": geometry.padding[0][0],
            "pad_left": geometry.padding[1][0],
            "pixels_down": geometry.stride[0],
            "pixels_across": geometry.stride[1],
            "dilation_down": geometry.dilation[0],
            "dilation_across": geometry.dilation[1],
            "spacing_down": spacing_down,
            "spacing_across": spacing_across,
            "tiles_across": pieces * spacing_across,
            "tile_columns": ceil_div(columns, pieces),
            "images": images,
            "tasks": tasks,
            "start_row": 0,
            "ring_lines": largest(x.shape[1], 1),
            "zero_point": zero_point,
        }
        buffers = {"border": Buffer(border)}
        return [self.epilogue_launch("sliding_depthwise", parameters, scalars, tasks, **buffers)]


def _within(spacing: int, outputs: int) -> int:
    """A wider spacing would only add empty tiles, as when a dilated layer gives a single frame."""
    return 1 if spacing == 1 else smallest(spacing, largest(outputs, 1))
