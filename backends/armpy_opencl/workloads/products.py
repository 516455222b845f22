"""Workloads for convolutions and matrix products."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from armpy import Descriptor, IWorkload, QueueDescriptor, Tensor, TensorInfo, WorkloadInfo, layers
from armpy.backend import CompositeWorkload, IBackend
from armpy_opencl.codegen.epilogue import Epilogue
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.memory.handles import OpenClTensorHandle
from armpy_opencl.schedule import descriptors, tiles
from armpy_opencl.schedule.choices import split_product
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.context import WorkloadContext
from armpy_opencl.workloads.elementwise import ElementwiseWorkload
from armpy_opencl.workloads.gpu_products import GpuProductWorkload
from armpy_opencl.workloads.tiled import TiledWorkload, image_tasks
from armpy_opencl.workloads.winograd import (
    PixelPeaksWorkload,
    WinogradInputWorkload,
    WinogradOutputWorkload,
)

_CACHE_LINE = 64
#: Weights that are smaller stay in the cache between runs, and need no prefetching.
_PREFETCHED_BYTES = 64 << 10
#: A smaller layer is not worth a program of its own.
_FITTED_PRODUCTS = 1 << 21
_DEPTHWISE_COLUMNS, _DEPTHWISE_TAPS = 7, 7
_PADDED_PER_TASK = 8192


class ScheduledWorkload(CompositeWorkload):
    """A convolution or product outside a plan: its weights are packed on the device."""

    backend: WorkloadContext

    def __init__(self, queue: QueueDescriptor, backend: IBackend) -> None:
        super().__init__(queue, backend, lambda inputs, _: self._schedule(inputs))

    def _schedule(self, inputs: Sequence[Tensor]) -> Sequence[Tensor] | None:
        return self.backend.scheduler.schedule_product(self.descriptor, inputs)

    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        if (parts := split_product(descriptor)) is None:
            return f"nothing is fused into {descriptor.anchor.kind}"
        if reason := KernelWorkload.why_unsupported(descriptor, info, backend):
            return reason
        anchor, expression = parts
        [sums] = anchor.infer(info.inputs[:2])
        operands = info.inputs[2:]
        epilogue = Epilogue.of(expression, sums, operands)
        if expression.uses_index or not epilogue.code.vectorises(backend.device.target):
            return "the epilogue does not vectorise"
        if not all(access for _, access in epilogue.operands):
            return "an operand of the epilogue is broadcast over only some of the rows"
        finishing = WorkloadInfo([sums, *operands], info.outputs)
        return ElementwiseWorkload.why_unsupported(
            layers.ElementwiseDescriptor(expression), finishing, backend
        )


class _ProductWorkload(TiledWorkload):
    def product_launch(
        self,
        depth: int,
        taps: int = 1,
        groups: int = 1,
        packed: bool = True,
        window: Mapping[str, int] | None = None,
        **more_buffers: Buffer,
    ) -> Launches:
        layer, sums = self.descriptor, self.descriptor.sums
        x, weights = (handle.info for handle in self.inputs[:2])
        filters, block = sums.shape[-1], layer.tile_vectors * self.lanes
        batches = weights.shape[0] // groups if packed else math.prod(weights.shape[:-2])
        rows = sums.size // filters // batches
        # A sequence's length changes from run to run, and must not cause a compile when it does.
        is_image = isinstance(layer, descriptors.TiledConvolutionDescriptor) or (
            packed and batches > 1
        )
        products = sums.size * taps * depth
        fitted = is_image and products > _FITTED_PRODUCTS
        tile = tiles.tile_rows(self.target, layer.tile_vectors, rows, fitted)
        group_blocks = tiles.ceil_div(filters // groups, block)
        blocks, block_size = groups * group_blocks, taps * tiles.ceil_div(depth, layer.dot) * block
        tasks = tiles.split_tasks(
            tiles.ceil_div(tiles.wanted_tasks(self.device.compute_units, products), batches),
            rows,
            tile,
            min(x.nbytes // (rows * batches), taps * depth * x.dtype.itemsize * groups) or 1,
            blocks,
            block_size * sums.dtype.itemsize,
        )
        step_bytes = tiles.ceil_div(block * sums.dtype.itemsize, tasks.chunk_rows // tile)
        prefetches = packed and weights.nbytes > _PREFETCHED_BYTES
        scalars = {
            **attrs.asdict(tasks),
            "batch_rows": rows,
            "blocks": blocks,
            "group_blocks": group_blocks,
            "group_filters": filters // groups,
            "depth": depth,
            "pixel_step": x.shape[-1],
            "weight_step": block if packed else filters,
            "block_step": block_size if packed else block,
            "batch_step": blocks * block_size if packed else depth * filters,
            "prefetch_step": min(step_bytes, _CACHE_LINE) if prefetches else 0,
            **(window or {}),
        }
        parameters = {
            "tile_rows": tile,
            "tile_vectors": layer.tile_vectors,
            "windowed": bool(window),
        }
        count = batches * tasks.chunks * tasks.spans
        return self.tiled_launch("product", parameters, scalars, count, **more_buffers)


class MatMulWorkload(_ProductWorkload):
    def launches(self) -> Launches:
        return self.product_launch(self.inputs[0].info.shape[-1], packed=self.descriptor.packed)


class ConvolutionWorkload(_ProductWorkload):
    def launches(self) -> Launches:
        layer, geometry, x = self.descriptor, self.descriptor.geometry, self.inputs[0].info
        taps = math.prod(layer.window)
        if taps == 1 and geometry.stride == (1, 1) and x.shape[:3] == layer.sums.shape[:3]:
            return self.product_launch(layer.depth, groups=geometry.groups)
        border = OpenClTensorHandle(TensorInfo((layer.depth,), x.dtype), self.device)
        border.allocate()
        border.copy_from(np.full(layer.depth, layer.border, x.dtype.numpy))
        window = self.window_scalars(layer.window) | {
            "stride_across": geometry.stride[1],
            "dilation_across": geometry.dilation[1],
        }
        return self.product_launch(
            layer.depth, taps, geometry.groups, window=window, border=Buffer(border)
        )


class DepthwiseWorkload(TiledWorkload):
    def launches(self) -> Launches:
        geometry, sums = self.descriptor.geometry, self.descriptor.sums
        choice, weights = self.descriptor.choice, self.inputs[1]
        window = weights.info.shape[:2]
        columns = choice.tile[0] or _DEPTHWISE_COLUMNS
        line_tiles = tiles.ceil_div(sums.shape[2], columns)
        count = math.prod(sums.shape[:2]) * line_tiles
        # A depthwise product costs several times a dense one, which reuses all that it loads.
        products = 4 * math.prod(window) * sums.size
        vectors = tiles.ceil_div(sums.shape[-1], self.lanes)
        tasks, task_scalars = image_tasks(self.device, count, vectors, products)
        zero_point, weight_zero = geometry.zero_points or (0, 0)
        parameters = {
            "tile_columns": columns,
            "weight_type": weights.info.dtype,
            "taps": window[1] if window[1] <= _DEPTHWISE_TAPS else 1,
            "stride_across": geometry.stride[1],
            "dilation_across": geometry.dilation[1],
        }
        scalars = self.window_scalars(window) | {
            **task_scalars,
            "line_tiles": line_tiles,
            "zero_point": zero_point,
        }
        if self.device.schedule == "cpu":
            return self.tiled_launch("depthwise", parameters, scalars, tasks)
        scalars["weight_zero"] = weight_zero
        [launch] = self.tiled_launch(
            "depthwise", parameters, scalars, tasks, weights=Buffer(weights)
        )
        return [attrs.evolve(launch, local_size=math.prod(choice.group))]


class PadImageWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x], [output] = self.inputs, self.outputs
        (top, _), (left, _) = self.descriptor.padding
        _, height, width, channels = x.info.shape
        batch, padded_height, padded_width, _ = output.info.shape
        dtype, lines = x.info.dtype, batch * padded_height
        chunk = tiles.ceil_div(_PADDED_PER_TASK, padded_width * channels)
        scalars = {
            "lines": lines,
            "chunk_lines": chunk,
            "height": height,
            "padded_height": padded_height,
            "length": width * channels,
            "padded_length": padded_width * channels,
            "pad_top": top,
            "pad_left": left * channels,
            "value": (np.float32 if dtype.is_half else dtype.numpy.type)(self.descriptor.value),
        }
        parameters = {"dtype": dtype, "lanes": tiles.lanes_for(self.target, dtype)}
        buffers = {"input": Buffer(x), "output": Buffer(output, written=True)}
        tasks = tiles.ceil_div(lines, chunk)
        return [Launch("pad_image", parameters, buffers, scalars, tasks, coarse=True)]


WORKLOADS: dict[type[Descriptor], type[IWorkload]] = {
    layers.BatchMatMulDescriptor: ScheduledWorkload,
    layers.Convolution2dDescriptor: ScheduledWorkload,
    layers.FusedDescriptor: ScheduledWorkload,
    descriptors.GpuProductDescriptor: GpuProductWorkload,
    descriptors.PadImageDescriptor: PadImageWorkload,
    descriptors.PixelPeaksDescriptor: PixelPeaksWorkload,
    descriptors.TiledConvolutionDescriptor: ConvolutionWorkload,
    descriptors.TiledDepthwiseDescriptor: DepthwiseWorkload,
    descriptors.TiledMatMulDescriptor: MatMulWorkload,
    descriptors.WinogradInputDescriptor: WinogradInputWorkload,
    descriptors.WinogradOutputDescriptor: WinogradOutputWorkload,
}
