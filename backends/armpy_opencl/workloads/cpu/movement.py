"""Copies, gathers, scatters and resampling."""

from __future__ import annotations

import attrs

from armpy_opencl.execute.launch import Launch
from armpy_opencl.workloads.common.gather import GatherColumnsWorkload, GatherWorkload
from armpy_opencl.workloads.common.resample import ResampleWorkload
from armpy_opencl.workloads.common.scatter import ScatterWorkload
from armpy_opencl.workloads.common.strided_copy import CopyWorkload, MatrixCopy
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks


class CpuCopyWorkload(CpuTasks, CopyWorkload):
    def launch_for(self, copy: MatrixCopy, width: int) -> Launch:
        if not (zipped := copy.zipped()):
            return self.plain_launch(copy, width, copy.block_side(width), run=width)
        zips, ways, line = zipped
        copy = copy.with_columns(line)
        tiles = self.task_tiles(copy.matrix, (1, width), reads=ways.size)
        parameters = {"width": width, "sides": (), "ways": ways.size, "zips": zips}
        stride = ways.source_stride if zips else ways.result_stride
        return attrs.evolve(copy.launch("copy", tiles, parameters, way_stride=stride), coarse=True)


class CpuGatherColumnsWorkload(CpuTasks, GatherColumnsWorkload):
    """A task reads a long run of a column."""


class CpuGatherWorkload(CpuTasks, GatherWorkload):
    """A task copies many slices."""


class CpuResampleWorkload(CpuTasks, ResampleWorkload):
    """A task computes many slices."""


class CpuScatterWorkload(ScatterWorkload):
    bands = 8
    task_columns = 1024
