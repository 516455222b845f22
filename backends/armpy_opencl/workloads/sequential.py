"""Layers whose result depends on the order of their elements, so that one task walks them all."""

from __future__ import annotations

import math

from armpy import DataType
from armpy.tensor import Shape
from armpy_opencl.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.tiles import ceil_div
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.tasks import Tiles, vector_width

_FOLDS = {"update": None, "add": "sum", "mul": "prod", "max": "max", "min": "min"}
#: Each band of a scatter's rows reads all of the indices, so there are few of them.
_CPU_BANDS, _GPU_BANDS = 8, 256
#: The columns of a scatter's task on a CPU.
_CPU_COLUMNS = 1024
#: A line this long is worth a work-group of its own on a CPU.
_LONG_LINE = 1024


def _around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """How many elements lie before, on and after an axis."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _wrapping(dtype: DataType) -> DataType:
    """A type whose sums and products have the same bits, and are defined where they overflow."""
    return DataType(f"uint{8 * dtype.itemsize}") if dtype.is_integer else dtype


class ScatterRowsWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [data, indices, updates], [y] = self.inputs, self.outputs
        (rows, columns), operation = y.info.shape, _FOLDS[self.descriptor.function]
        dtype = y.info.dtype if operation in ("max", "min") else _wrapping(y.info.dtype)
        bands, width = (
            (_CPU_BANDS, _CPU_COLUMNS) if self.device.schedule == "cpu" else (_GPU_BANDS, 1)
        )
        tiles = Tiles(rows, columns, ceil_div(rows, bands), width)
        launch = Launch(
            "scatter",
            {"dtype": dtype, "operation": operation},
            {
                "source": Buffer(data, dtype=dtype),
                "indices": Buffer(indices),
                "updates": Buffer(updates, dtype=dtype),
                "result": Buffer(y, True, dtype),
            },
            {**tiles.scalars, "count": indices.info.size},
            tiles.count,
            coarse=True,
            fault=f"{self.descriptor.kind}: an index is out of range for an axis of size {rows}",
        )
        return [launch]


class TopKWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x], [values, indices], layer = self.inputs, self.outputs, self.descriptor
        outer, size, inner = _around(x.info.shape, layer.axis)
        launch = Launch(
            "top_k",
            {"dtype": x.info.dtype, "largest": layer.largest},
            {"source": Buffer(x), "values": Buffer(values, True), "indices": Buffer(indices, True)},
            {"size": size, "inner": inner, "k": layer.k},
            outer * inner,
            coarse=size >= _LONG_LINE,
        )
        return [launch]


class CumSumWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x], [y], layer = self.inputs, self.outputs, self.descriptor
        outer, size, inner = _around(x.info.shape, layer.axis)
        dtype = _wrapping(x.info.dtype)
        width = vector_width(self.device, dtype) if inner > 1 else 1
        launch = Launch(
            "cumulate",
            {"dtype": dtype, "width": width, "operation": layer.operation},
            {"source": Buffer(x, dtype=dtype), "result": Buffer(y, True, dtype)},
            {
                "size": size,
                "inner": inner,
                "exclusive": int(layer.exclusive),
                "reverse": int(layer.reverse),
            },
            outer * ceil_div(inner, width),
            coarse=size >= _LONG_LINE,
        )
        return [launch]
