"""Products with a block-quantised matrix: a kernel for a single row, and one for several."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from armpy.sizes import equal, per_request, same
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.common.rounding import ceil_div
from armpy_opencl.schedule.cpu.scheduler import LONGEST_ROUNDED_ROW
from armpy_opencl.workloads.common.block_quantized import matrix_buffers
from armpy_opencl.workloads.common.epilogue import EpilogueWorkload
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks

#: The most rows that share one unpacking of the weights. Their sums stay in the first-level cache.
_CHUNK_ROWS = 64
#: A single row's task starts with an empty memory pipeline, and may round the whole row. So a core
#: gets a second task only if each has this many bytes to read.
_ROW_TASK_BYTES = 256 << 10
#: Reading a byte of weights from memory takes about as long as so many multiply-adds.
_BYTE_COST = 4
#: Rounding an activation takes about as long as so many multiply-adds.
_ROUNDING_COST = 32


class _Tasks(NamedTuple):
    """Scalars of kernels/cpu/block_product.cl.mako."""

    chunk_rows: int
    span_panels: int
    spans: int


@per_request
def _split_tasks(wanted: int, rows: int, panels: int, tile_panels: int) -> _Tasks:
    """Make about `wanted` tasks. Rows stay together, since each chunk unpacks the weights anew."""
    chunks, tiles = ceil_div(rows, _CHUNK_ROWS), ceil_div(panels, tile_panels)
    span_panels = max(tiles // ceil_div(wanted, chunks), 1) * tile_panels
    return _Tasks(ceil_div(rows, chunks), span_panels, ceil_div(panels, span_panels))


class CpuRoundRowsWorkload(CpuTasks):
    def launches(self) -> Launches:
        [x], [records], layer = self.inputs, self.outputs, self.descriptor
        runs, rows, _ = records.info.shape
        chunk_rows = ceil_div(rows, self.wanted_tasks(x.info.size * _ROUNDING_COST))
        tasks = ceil_div(rows, chunk_rows) * (1 - equal(rows, 1))
        if same(tasks, 0):
            return []
        buffers = {"input": Buffer(x), "records": Buffer(records, written=True)}
        scalars = {
            "rows": rows,
            "chunk_rows": chunk_rows,
            "blocks": runs // layer.block_runs,
            "block_runs": layer.block_runs,
        }
        return [Launch("round_rows", {"packing": layer.packing}, buffers, scalars, tasks, True)]


class CpuBlockMatMulWorkload(CpuTasks, EpilogueWorkload):
    """With a free number of rows there are two launches, and each request skips one of them."""

    def launches(self) -> Launches:
        is_single = equal(math.prod(self.descriptor.sums.shape[:-1]), 1)
        launches = (self._single_row(is_single), self._several_rows(1 - is_single))
        return [each for each in launches if not same(each.tasks, 0)]

    def _single_row(self, is_used: int) -> Launch:
        codes, cores = self.inputs[1].info, self.device.compute_units
        panels = codes.shape[0]
        wanted = min(
            self.wanted_tasks(codes.nbytes * _BYTE_COST),
            cores * max(codes.nbytes // (cores * _ROW_TASK_BYTES), 1),
        )
        span_panels = ceil_div(panels, wanted)
        return self._launch(
            "block_row_product",
            {"private_depth": LONGEST_ROUNDED_ROW},
            {"span_panels": span_panels},
            ceil_div(panels, span_panels) * is_used,
        )

    def _several_rows(self, is_used: int) -> Launch:
        layer, x = self.descriptor, self.inputs[0].info
        rows, panels = math.prod(x.shape[:-1]), self.inputs[1].info.shape[0]
        # A tile of bytes takes half of the registers, 8 for a panel. One of floats takes 3 in 4.
        registers = self.target.registers
        tile_panels = max(registers // 16, 1) if layer.rounds else 3
        tasks = _split_tasks(
            self.wanted_tasks(layer.sums.size * x.shape[-1]), rows, panels, tile_panels
        )
        parameters = {
            "tile_panels": tile_panels,
            "tile_depth": 8 if registers >= 32 else 4,
            "most_rows": _CHUNK_ROWS,
        }
        records = {"records": Buffer(self.inputs[layer.factor_count - 1])} if layer.rounds else {}
        count = ceil_div(rows, tasks.chunk_rows) * tasks.spans * is_used
        scalars = {"rows": rows, **tasks._asdict()}
        return self._launch("block_product", parameters, scalars, count, **records)

    def _launch(
        self,
        template: str,
        parameters: Mapping[str, Any],
        scalars: Mapping[str, Any],
        tasks: int,
        **more_buffers: Buffer,
    ) -> Launch:
        layer = self.descriptor
        matrix = self.inputs[1 : layer.factor_count - layer.rounds]
        panels, blocks, _ = matrix[1].info.shape
        return self.finished_launch(
            template,
            {"packing": layer.packing, "rounds": layer.rounds, **parameters},
            {"input": Buffer(self.inputs[0]), **matrix_buffers(matrix), **more_buffers},
            {"panels": panels, "blocks": blocks, "block_runs": layer.block_runs, **scalars},
            tasks,
        )
