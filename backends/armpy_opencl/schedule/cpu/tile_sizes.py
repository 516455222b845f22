"""Sizes the tile of sums that a product kernel keeps in the target's vector registers."""

from __future__ import annotations

from armpy import DataType
from armpy.sizes import holds_sizes
from armpy_opencl.codegen.target import Target
from armpy_opencl.schedule.common.rounding import ceil_div

#: Each row of a tile needs a general-purpose register for its pointer. More would be spilled.
_MOST_ROWS = 8
#: A tile that leaves few rows is chosen only where it saves this much padding.
_LOW_TILE_COST = 1.05


def lanes_for(target: Target, dtype: DataType) -> int:
    """How many values a product kernel puts in one vector. Narrow types take 32 bits each."""
    return max(target.lanes * 4 // max(dtype.itemsize, 4), 4)


def widest_tile(target: Target, dtype: DataType) -> int:
    """The most vectors of filters that leave enough registers for several rows.

    Floats need no register for an intermediate, and so have room for one more.
    """
    return target.registers // 8 + dtype.is_float


def most_rows(target: Target, vectors: int) -> int:
    """Besides the sums, registers hold one row of weights and a broadcast input."""
    return min((target.registers - vectors - 1) // vectors, _MOST_ROWS)


def tile_vectors(target: Target, dtype: DataType, filters: int) -> int:
    """The tile width that wastes least on padding, with loads counted as a small cost."""
    needed = ceil_div(filters, lanes_for(target, dtype))

    def cost(vectors: int) -> float:
        loads_per_product = 1 / vectors + 1 / most_rows(target, vectors)
        padded = ceil_div(needed, vectors) * vectors * (1 + 0.5 * loads_per_product)
        return padded * (_LOW_TILE_COST if most_rows(target, vectors) < 6 else 1)

    return min(range(1, widest_tile(target, dtype) + 1), key=cost)


def tile_rows(target: Target, vectors: int, rows: int, fitted: bool) -> int:
    """The tile height for a result of `rows` rows.

    Each height needs a program of its own. So it is the same for any number of rows above one,
    unless it is `fitted`, which picks the height that wastes least in the last tile. Rows that
    are a free size get the full height.
    """
    most = most_rows(target, vectors)
    if holds_sizes(rows):
        return most
    if rows == 1:
        return 1
    heights = (most, most * 5 // 6, most * 2 // 3) if fitted else (most,)
    return min(heights, key=lambda height: ceil_div(rows, height) * (height + 0.5))


def single_rows(height: int, rows: int) -> int:
    """How many rows that are left after the whole tiles are computed one by one, at most.

    A free size cannot have a fitted tile, and may well be 1. A single row waits for each of its
    multiply-adds, and so takes about as long as three rows of a tile.
    """
    return max((height - 1) // 3, 1) if holds_sizes(rows) else 0


def winograd_vectors(target: Target, filters: int) -> int:
    """The tile width of Winograd's kernel, whose transformed weights must fit the first cache.

    That is two vectors, unless another width wastes much less on padding.
    """
    needed = ceil_div(filters, lanes_for(target, DataType.FLOAT32))
    costs = {2: 1.0, 3: 1.05, 1: 1.15} if target.registers > 16 else {2: 1.0, 1: 1.25}
    return min(costs, key=lambda vectors: ceil_div(needed, vectors) * vectors * costs[vectors])
