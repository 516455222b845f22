"""Cuts a stack of matrices into one tile for each task, as matrix_tile.cl.mako reads it."""

from __future__ import annotations

import math

import attrs

from armpy import DataType
from armpy.tensor import Shape
from armpy_opencl.device.device import Device
from armpy_opencl.schedule.tiles import ceil_div

#: Enough reads to hide the cost of starting a work-group on a CPU, and few enough for its cache.
_CPU_TASK_READS = 8192


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """How many elements lie before, on and after an axis."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def vector_width(device: Device, dtype: DataType) -> int:
    """How many elements fill a CPU's register, or a GPU's widest load."""
    nbytes = 4 * device.target.lanes if device.schedule == "cpu" else 16
    return min(max(nbytes // (4 if dtype.is_half else dtype.itemsize), 4), 16)


@attrs.frozen
class Tiles:
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int

    @classmethod
    def of(
        cls,
        device: Device,
        matrix: tuple[int, int],
        block: tuple[int, int],
        reads: int = 1,
        cpu_rows: int = 1,
    ) -> Tiles:
        """Tiles of whole blocks: one on a GPU, and on a CPU as many as make a worthwhile task.

        An element of the matrix takes `reads` reads. A CPU's tile is as wide as it can be while
        it is `cpu_rows` high.
        """
        (rows, columns), (height, width) = matrix, block
        if device.schedule == "cpu":
            elements = _CPU_TASK_READS // reads
            most_blocks = max(elements // min(rows, cpu_rows) // width, 1)
            width *= min(ceil_div(columns, width), most_blocks)
            height *= max(elements // width // height, 1)
        return cls(rows, columns, height, width)

    @property
    def count(self) -> int:
        """How many tiles cover one matrix."""
        down = ceil_div(self.rows, self.tile_rows)
        return down * ceil_div(self.columns, self.tile_columns)

    @property
    def scalars(self) -> dict[str, int]:
        return attrs.asdict(self)
