"""Workloads for the transforms before and after Winograd's products."""

from __future__ import annotations

from typing import Any

from armpy import TensorInfo
from armpy.tensor import Shape
from armpy_opencl.device import Device
from armpy_opencl.launch import Buffer, Launch, Launches
from armpy_opencl.schedule import tiles
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.tiled import TiledWorkload, wanted_tasks


def _winograd_scalars(
    device: Device, layer: Any, image: Shape, domain: TensorInfo
) -> dict[str, int]:
    count = domain.shape[1]
    return {
        "tiles": count,
        "chunk_tiles": tiles.ceil_div(count, wanted_tasks(device, 32 * domain.size)),
        "image_lines": layer.grid[0],
        "line_tiles": layer.grid[1],
        "height": image[1],
        "width": image[2],
    }


class WinogradInputWorkload(KernelWorkload):
    def launches(self) -> Launches:
        layer, [x], [output] = self.descriptor, self.inputs, self.outputs
        scalars = _winograd_scalars(self.device, layer, x.info.shape, output.info) | {
            "channels": x.info.shape[-1],
            "pad_top": layer.padding[0][0],
            "pad_left": layer.padding[1][0],
        }
        parameters = {"size": layer.size, "lanes": self.target.lanes}
        buffers = {"input": Buffer(x), "output": Buffer(output, written=True)}
        tasks = tiles.ceil_div(scalars["tiles"], scalars["chunk_tiles"])
        return [Launch("winograd_input", parameters, buffers, scalars, tasks, coarse=True)]


class WinogradOutputWorkload(TiledWorkload):
    def launches(self) -> Launches:
        layer = self.descriptor
        scalars = _winograd_scalars(self.device, layer, layer.sums.shape, self.inputs[0].info)
        tasks = tiles.ceil_div(scalars["tiles"], scalars["chunk_tiles"])
        return self.tiled_launch("winograd_output", {"size": layer.size}, scalars, tasks)
