"""Cuts a matrix into one tile for each task, as kernels/common/matrix_tile.cl.mako reads it."""

from __future__ import annotations

import math

import attrs

from armpy.sizes import surely_at_least
from armpy.tensor import Shape
from armpy_opencl.schedule.common.rounding import ceil_div

#: A task that goes through a line this long is worth a work-group of its own on a CPU.
_LONG_LINE = 1024


def may_be_long(line: int) -> bool:
    """Whether tasks that each go through a line of this length count as coarse."""
    return not surely_at_least(_LONG_LINE - 1, line)


def outer_axis_inner(shape: Shape, axis: int) -> tuple[int, int, int]:
    """A shape as three sizes: all the axes before `axis`, that axis, and all those after it."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


@attrs.frozen
class TaskTiles:
    """A matrix of `rows` by `columns`, of which each task handles `tile_rows` by `tile_columns`."""

    rows: int
    columns: int
    tile_rows: int
    tile_columns: int

    @property
    def count(self) -> int:
        """How many tiles cover one matrix."""
        down = ceil_div(self.rows, self.tile_rows)
        return down * ceil_div(self.columns, self.tile_columns)

    @property
    def scalars(self) -> dict[str, int]:
        return attrs.asdict(self)
