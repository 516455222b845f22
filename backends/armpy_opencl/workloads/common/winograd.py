"""The steps before and after the matrix products of Winograd's convolution."""

from __future__ import annotations

import math

from armpy import (
    DataType,
    TensorInfo,
)
from armpy.tensor import Shape
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.descriptors import WinogradTiling
from armpy_opencl.workloads.common.epilogue import EpilogueWorkload
from armpy_opencl.workloads.common.task_sizing import TaskSizing

#: What one value costs each step, in multiply-adds.
_PEAK_COST, _TRANSFORM_COST = 8, 32


class PixelPeaksWorkload(TaskSizing):
    def launches(self) -> Launches:
        [x, factors], [output] = self.inputs, self.outputs
        tasks, scalars = self.image_tasks(output.info.size, 1, _PEAK_COST * x.info.size)
        scalars["channels"] = x.info.shape[-1]
        lanes = self.product_lanes(DataType.FLOAT32)
        parameters = {"lanes": lanes, "spread": self.spread, "input_type": x.info.dtype}
        buffers = {
            "input": Buffer(x),
            "factors": Buffer(factors),
            "output": Buffer(output, written=True),
        }
        return [Launch("pixel_peaks", parameters, buffers, scalars, tasks, coarse=not self.spread)]


def tiling_scalars(tiling: WinogradTiling, image: Shape) -> dict[str, int]:
    """The scalars that place each tile in an input of the shape `image`."""
    (images, height, width, channels), (rows, columns) = image, tiling.padding
    return {
        "tiles": images * math.prod(tiling.grid),
        "image_lines": tiling.grid[0],
        "line_tiles": tiling.grid[1],
        "height": height,
        "width": width,
        "channels": channels,
        "output_height": height + sum(rows) - 2,
        "output_width": width + sum(columns) - 2,
        "pad_top": rows[0],
        "pad_left": columns[0],
    }


class _TransformWorkload(TaskSizing):
    @property
    def transform_lanes(self) -> int:
        """The packer decides this, because it lays the plain weights out to match."""
        return self.backend.scheduler.packer.winograd_lanes(self.target)

    def transform_tasks(self, image: Shape, transformed: TensorInfo) -> tuple[int, dict[str, int]]:
        """The number of tasks, and the scalars that place each tile in the image."""
        _, tiles, channels = transformed.shape
        tasks, scalars = self.image_tasks(tiles, channels, _TRANSFORM_COST * transformed.size)
        return tasks, scalars | tiling_scalars(self.descriptor.tiling, image)


class WinogradInputWorkload(_TransformWorkload):
    def launches(self) -> Launches:
        [x], [output] = self.inputs, self.outputs
        tasks, scalars = self.transform_tasks(x.info.shape, output.info)
        parameters = {
            "size": self.descriptor.tiling.size,
            "lanes": self.transform_lanes,
            "spread": self.spread,
            "input_type": x.info.dtype,
        }
        buffers = {"input": Buffer(x), "output": Buffer(output, written=True)}
        coarse = not self.spread
        return [Launch("winograd_input", parameters, buffers, scalars, tasks, coarse)]


class WinogradOutputWorkload(_TransformWorkload, EpilogueWorkload):
    def launches(self) -> Launches:
        layer, (products, weights, image, peaks) = self.descriptor, self.inputs[:4]
        tasks, scalars = self.transform_tasks(image.info.shape, products.info)
        parameters = {
            "size": layer.tiling.size,
            "lanes": self.transform_lanes,
            "image_type": image.info.dtype,
            "weight_type": weights.info.dtype,
        }
        more = {"weights": Buffer(weights), "pixels": Buffer(image), "peaks": Buffer(peaks)}
        return [self.epilogue_launch("winograd_output", parameters, scalars, tasks, **more)]
