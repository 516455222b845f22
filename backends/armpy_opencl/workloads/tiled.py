"""The base of the workloads that finish their sums with an epilogue."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from armpy.layers.sliding_window import window_span
from armpy_opencl.codegen.epilogue import Epilogue
from armpy_opencl.device.device import Device
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule import tiles
from armpy_opencl.workloads.base import KernelWorkload


def image_tasks(
    device: Device, count: int, channel_vectors: int, products: int
) -> tuple[int, dict[str, int]]:
    """The number of tasks for `count` tiles, and the scalars of image_tiles.cl.mako."""
    if device.schedule == "gpu":
        return count * channel_vectors, {"tiles": count, "channel_vectors": channel_vectors}
    chunk = tiles.ceil_div(count, tiles.wanted_tasks(device.compute_units, products))
    return tiles.ceil_div(count, chunk), {"tiles": count, "chunk_tiles": chunk}


class TiledWorkload(KernelWorkload):
    """What the tiled kernels share: their buffers, their epilogue and their window."""

    @property
    def lanes(self) -> int:
        if self.device.schedule == "gpu":
            return tiles.GPU_LANES
        return tiles.lanes_for(self.target, self.descriptor.sums.dtype)

    def tiled_launch(
        self,
        template: str,
        parameters: Mapping[str, Any],
        scalars: Mapping[str, Any],
        tasks: int,
        **more_buffers: Buffer,
    ) -> Launches:
        layer, sums = self.descriptor, self.descriptor.sums
        (x, *weights), operands = (
            self.inputs[: layer.factor_count],
            self.inputs[layer.factor_count :],
        )
        epilogue = Epilogue.of(layer.epilogue, sums, [operand.info for operand in operands])
        # Packed integers are read a lane at a time, but float16 weights by their own type.
        weight_type = next((w.info.dtype for w in weights if w.info.dtype.is_half), sums.dtype)
        buffers = {
            "input": Buffer(x),
            **({"weights": Buffer(weights[0], dtype=weight_type)} if weights else {}),
            "output": Buffer(self.outputs[0], written=True),
            **{f"operand{i}": Buffer(operand) for i, operand in enumerate(operands)},
            **more_buffers,
        }
        shared = {"lanes": self.lanes, "dot": layer.dot, "input_type": x.info.dtype}
        spread = self.device.schedule == "gpu"
        parameters = {
            **shared,
            "weight_type": weight_type,
            "epilogue": epilogue,
            "spread": spread,
            **parameters,
        }
        scalars = {"filters": sums.shape[-1], **epilogue.code.scalars, **scalars}
        return [Launch(template, parameters, buffers, scalars, tasks, coarse=not spread)]

    def window_scalars(self, window: tuple[int, ...]) -> dict[str, int]:
        geometry = self.descriptor.geometry
        _, height, width, _ = self.inputs[0].info.shape
        _, output_height, output_width, _ = self.descriptor.sums.shape
        return {
            "height": height,
            "width": width,
            "output_height": output_height,
            "output_width": output_width,
            "pad_top": geometry.padding[0][0],
            "pad_left": geometry.padding[1][0],
            "stride_down": geometry.stride[0],
            "dilation_down": geometry.dilation[0],
            "span_down": window_span(window[0], geometry.dilation[0]),
            "span_across": window_span(window[1], geometry.dilation[1]),
        }
