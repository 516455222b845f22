"""The steps before and after the matrix products of Winograd's convolution."""

from __future__ import annotations

from armpy import (
    DataType,
    TensorInfo,
)
from armpy.tensor import Shape
from armpy_opencl.execute.launch import Buffer, Launch, Launches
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


class _TransformWorkload(TaskSizing):
    @property
    def transform_lanes(self) -> int:
        """The packer decides this, because it lays the plain weights out to match."""
        return self.backend.scheduler.packer.winograd_lanes(self.target)

    def transform_tasks(self, image: Shape, transformed: TensorInfo) -> tuple[int, dict[str, int]]:
        """The number of tasks, and the scalars that place each tile in the image."""
        layer, (_, tiles, channels) = self.descriptor, transformed.shape
        tasks, scalars = self.image_tasks(tiles, channels, _TRANSFORM_COST * transformed.size)
        return tasks, scalars | {
            "image_lines": layer.grid[0],
            "line_tiles": layer.grid[1],
            "height": image[1],
            "width": image[2],
            "pad_top": layer.padding[0][0],
            "pad_left": layer.padding[1][0],
        }


class WinogradInputWorkload(_TransformWorkload):
    def launches(self) -> Launches:
        [x], [output] = self.inputs, self.outputs
        tasks, scalars = self.transform_tasks(x.info.shape, output.info)
        scalars["channels"] = x.info.shape[-1]
        parameters = {
            "size": self.descriptor.size,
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
        tasks, scalars = self.transform_tasks(layer.sums.shape, products.info)
        _, scalars["image_height"], scalars["image_width"], scalars["channels"] = image.info.shape
        parameters = {
            "size": layer.size,
            "lanes": self.transform_lanes,
            "image_type": image.info.dtype,
            "weight_type": weights.info.dtype,
        }
        more = {"weights": Buffer(weights), "pixels": Buffer(image), "peaks": Buffer(peaks)}
        return [self.epilogue_launch("winograd_output", parameters, scalars, tasks, **more)]
