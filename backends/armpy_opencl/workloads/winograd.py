"""Workloads for the transforms before and after Winograd's products."""

from __future__ import annotations

from typing import Any

from armpy import TensorInfo
from armpy.tensor import Shape
from armpy_opencl.device.device import Device
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule import tiles
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.tiled import TiledWorkload, image_tasks


def _lanes(device: Device) -> int:
    return tiles.winograd_lanes(device.target, device.schedule == "gpu")


def _tasks_and_scalars(
    device: Device, layer: Any, image: Shape, domain: TensorInfo
) -> tuple[int, dict[str, int]]:
    _, count, channels = domain.shape
    tasks, scalars = image_tasks(device, count, channels, 32 * domain.size)
    return tasks, scalars | {
        "image_lines": layer.grid[0],
        "line_tiles": layer.grid[1],
        "height": image[1],
        "width": image[2],
        "pad_top": layer.padding[0][0],
        "pad_left": layer.padding[1][0],
    }


class PixelPeaksWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x, factors], [output] = self.inputs, self.outputs
        spread, channels = self.device.schedule == "gpu", x.info.shape[-1]
        tasks, scalars = image_tasks(self.device, output.info.size, 1, 8 * x.info.size)
        lanes = tiles.GPU_LANES if spread else self.target.lanes
        parameters = {"lanes": lanes, "spread": spread, "input_type": x.info.dtype}
        buffers = {
            "input": Buffer(x),
            "factors": Buffer(factors),
            "output": Buffer(output, written=True),
        }
        scalars["channels"] = channels
        return [Launch("pixel_peaks", parameters, buffers, scalars, tasks, coarse=not spread)]


class WinogradInputWorkload(KernelWorkload):
    def launches(self) -> Launches:
        layer, [x], [output] = self.descriptor, self.inputs, self.outputs
        tasks, scalars = _tasks_and_scalars(self.device, layer, x.info.shape, output.info)
        scalars["channels"] = x.info.shape[-1]
        spread = self.device.schedule == "gpu"
        parameters = {"size": layer.size, "lanes": _lanes(self.device), "spread": spread}
        parameters["input_type"] = x.info.dtype
        buffers = {"input": Buffer(x), "output": Buffer(output, written=True)}
        return [Launch("winograd_input", parameters, buffers, scalars, tasks, coarse=not spread)]


class WinogradOutputWorkload(TiledWorkload):
    def launches(self) -> Launches:
        layer, (products, weights, image, peaks) = self.descriptor, self.inputs[:4]
        tasks, scalars = _tasks_and_scalars(self.device, layer, layer.sums.shape, products.info)
        _, scalars["image_height"], scalars["image_width"], scalars["channels"] = image.info.shape
        parameters = {
            "size": layer.size,
            "lanes": _lanes(self.device),
            "image_type": image.info.dtype,
            "weight_type": weights.info.dtype,
        }
        more = {"weights": Buffer(weights), "pixels": Buffer(image), "peaks": Buffer(peaks)}
        return self.tiled_launch("winograd_output", parameters, scalars, tasks, **more)
