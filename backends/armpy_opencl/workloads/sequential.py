"""Layers whose result depends on the order of their elements, so that one task walks them all."""

from __future__ import annotations

import abc
from typing import Any

from armpy import WorkloadInfo
from armpy_opencl.codegen.reductions import wrapping_type
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.tiles import ceil_div
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.context import WorkloadContext
from armpy_opencl.workloads.tasks import Tiles, around, vector_width

_FOLDS = {"update": None, "add": "sum", "mul": "prod", "max": "max", "min": "min"}
#: Each band of a scatter's rows reads all of the indices, so there are few of them.
_CPU_BANDS, _GPU_BANDS = 8, 256
#: The columns of a scatter's task on a CPU.
_CPU_COLUMNS = 1024
#: A line this long is worth a work-group of its own on a CPU.
_LONG_LINE = 1024
#: An estimate of a second on a GPU, whose cache serves most steps. Windows resets one after two.
_MOST_GPU_STEPS = 1 << 23


class _SequentialWorkload(KernelWorkload):
    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        if reason := super().why_unsupported(descriptor, info, backend):
            return reason
        steps = cls.steps(descriptor, info)
        if backend.device.schedule == "gpu" and steps > _MOST_GPU_STEPS:
            return f"one work-item would take {steps:,} steps, and a GPU's watchdog may end it"
        return None

    @staticmethod
    @abc.abstractmethod
    def steps(layer: Any, info: WorkloadInfo) -> int:
        """About how many times one task waits for memory."""


class ScatterRowsWorkload(_SequentialWorkload):
    @staticmethod
    def steps(layer: Any, info: WorkloadInfo) -> int:
        data, indices, _ = info.inputs
        return ceil_div(data.shape[0], _GPU_BANDS) + indices.size

    def launches(self) -> Launches:
        [data, indices, updates], [y] = self.inputs, self.outputs
        (rows, columns), operation = y.info.shape, _FOLDS[self.descriptor.function]
        dtype = wrapping_type(operation, y.info.dtype)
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


class TopKWorkload(_SequentialWorkload):
    @staticmethod
    def steps(layer: Any, info: WorkloadInfo) -> int:
        """The line is read once. Each result sinks through the heap on its way in and out."""
        return info.inputs[0].shape[layer.axis] + 2 * layer.k * layer.k.bit_length()

    def launches(self) -> Launches:
        [x], [values, indices], layer = self.inputs, self.outputs, self.descriptor
        outer, size, inner = around(x.info.shape, layer.axis)
        launch = Launch(
            "top_k",
            {"dtype": x.info.dtype, "largest": layer.largest},
            {"source": Buffer(x), "values": Buffer(values, True), "indices": Buffer(indices, True)},
            {"size": size, "inner": inner, "k": layer.k},
            outer * inner,
            coarse=size >= _LONG_LINE,
        )
        return [launch]


class CumSumWorkload(_SequentialWorkload):
    @staticmethod
    def steps(layer: Any, info: WorkloadInfo) -> int:
        return info.inputs[0].shape[layer.axis]

    def launches(self) -> Launches:
        [x], [y], layer = self.inputs, self.outputs, self.descriptor
        outer, size, inner = around(x.info.shape, layer.axis)
        dtype = wrapping_type(layer.operation, x.info.dtype)
        width = vector_width(self.device, dtype) if inner > 1 else 1
        launch = Launch(
            "cumsum",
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
