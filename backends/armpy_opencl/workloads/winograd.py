"""Workloads for the transforms before and after Winograd's products."""

from __future__ import annotations

from typing import Any

from armpy import TensorInfo
from armpy.tensor import Shape
from armpy_opencl.device import Device
from armpy_opencl.launch import Buffer, Launch, Launches
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.tiled import TiledWorkload, image_tasks


def _lanes(device: Device) -> int:
    """A tile of vectors would not fit the registers of a GPU's work-item."""
    return 1 if device.schedule == "gpu" else device.target.lanes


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
    }


class WinogradInputWorkload(KernelWorkload):
    def launches(self) -> Launches:
        layer, [x], [output] = self.descriptor, self.inputs, self.outputs
        tasks, scalars = _tasks_and_scalars(self.device, layer, x.info.shape, output.info)
        scalars |= {
            "channels": x.info.shape[-1],
            "pad_top": layer.padding[0][0],
            "pad_left": layer.padding[1][0],
        }
        spread = self.device.schedule == "gpu"
        parameters = {"size": layer.size, "lanes": _lanes(self.device), "spread": spread}
        parameters["input_type"] = x.info.dtype
        buffers = {"input": Buffer(x), "output": Buffer(output, written=True)}
        return [Launch("winograd_input", parameters, buffers, scalars, tasks, coarse=not spread)]


class WinogradOutputWorkload(TiledWorkload):
    def launches(self) -> Launches:
        layer = self.descriptor
        tasks, scalars = _tasks_and_scalars(
            self.device, layer, layer.sums.shape, self.inputs[0].info
        )
        parameters = {"size": layer.size, "lanes": _lanes(self.device)}
        return self.tiled_launch("winograd_output", parameters, scalars, tasks)
