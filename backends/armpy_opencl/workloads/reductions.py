"""Layers that combine many elements into one."""

from __future__ import annotations

import math

from armpy import DataType, TensorInfo
from armpy_opencl.handles import OpenClTensorHandle
from armpy_opencl.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.tiles import ceil_div
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.tiles import Tiles, vector_width

#: How many vectors of channels a CPU pools at once, to share the cost of walking the window.
_POOLED_VECTORS = 4


def _wrapping(operation: str, dtype: DataType) -> DataType:
    """Signed overflow is undefined in C, so sums and products use unsigned integers."""
    if dtype.is_integer and operation in ("sum", "prod"):
        return DataType(f"uint{8 * dtype.itemsize}")
    return dtype


class ReduceWorkload(KernelWorkload):
    """Reduces a long axis with few results in parts, and then reduces the parts' results."""

    def launches(self) -> Launches:
        [x], [y] = self.inputs, self.outputs
        outer, length, inner = self.descriptor.extents(x.info.shape)
        dtype = DataType.FLOAT32 if x.info.dtype.is_half else x.info.dtype
        launches = []
        while (part := self._part_length(outer, length, inner)) < length:
            parts = ceil_div(length, part)
            partial = OpenClTensorHandle(TensorInfo((outer, parts, inner), dtype), self.device)
            partial.allocate()
            launches.append(self._launch(x, partial, outer, length, inner, part))
            x, length = partial, parts
        return [*launches, self._launch(x, y, outer, length, inner, length)]

    def _part_length(self, outer: int, length: int, inner: int) -> int:
        device = self.device
        tasks_per_unit, fewest_vectors = (16, 2048) if device.schedule == "cpu" else (1024, 32)
        width = vector_width(device, self.inputs[0].info.dtype)
        unsplit_tasks = outer * ceil_div(inner, width)
        parts = max(tasks_per_unit * device.compute_units // unsplit_tasks, 1)
        return max(ceil_div(length, parts), fewest_vectors * (width if inner == 1 else 1))

    def _launch(
        self,
        x: OpenClTensorHandle,
        y: OpenClTensorHandle,
        outer: int,
        length: int,
        inner: int,
        part: int,
    ) -> Launch:
        operation = str(self.descriptor.operation)
        dtype, result_dtype = (_wrapping(operation, each.info.dtype) for each in (x, y))
        width, parts = vector_width(self.device, dtype), ceil_div(length, part)
        block = (1, width if inner > 1 else 1)
        tiles = Tiles.of(self.device, (outer * parts, inner), block, reads=part)
        return Launch(
            "reduce",
            {
                "operation": operation,
                "dtype": dtype,
                "result_dtype": result_dtype,
                "width": width,
                "dense": inner == 1,
            },
            {"source": Buffer(x, dtype=dtype), "result": Buffer(y, True, result_dtype)},
            {**tiles.scalars, "axis_length": length, "part_length": part, "parts": parts},
            tiles.count,
            coarse=True,
        )


class PoolingWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x], [y], layer = self.inputs, self.outputs, self.descriptor
        operation = str(layer.algorithm)
        batch, result_height, result_width, channels = y.info.shape
        result_dtype = _wrapping(operation, y.info.dtype)
        width = vector_width(self.device, result_dtype)
        grouped = self.device.schedule == "cpu" and channels % (_POOLED_VECTORS * width) == 0
        vectors = _POOLED_VECTORS if grouped else 1
        tiles = Tiles.of(
            self.device, (result_width, channels), (1, vectors * width), math.prod(layer.window)
        )
        scalars = {**tiles.scalars, "result_height": result_height}
        for at, axis in enumerate("yx"):
            scalars |= {
                f"image_{axis}": x.info.shape[1 + at],
                f"window_{axis}": layer.window[at],
                f"stride_{axis}": layer.stride[at],
                f"dilation_{axis}": layer.dilation[at],
                f"padding_{axis}": layer.padding[at][0],
            }
        launch = Launch(
            "pooling",
            {
                "operation": operation,
                "dtype": x.info.dtype,
                "result_dtype": result_dtype,
                "width": width,
                "vectors": vectors,
            },
            {"source": Buffer(x), "result": Buffer(y, True, result_dtype)},
            scalars,
            tiles.count * batch * result_height,
            coarse=True,
        )
        return [launch]
