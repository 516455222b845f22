"""Tile sizes, from a target's vector width and register count, and how tiles form tasks."""

from __future__ import annotations

import attrs

from armpy import DataType
from armpy_opencl.codegen.target import Target

#: The filters in one vector of the gpu family.
GPU_LANES = 4

_MOST_ROWS = 12  # each row needs a general register for its pointer
_TASKS_PER_CORE = 8  # enough for a late core to even out
_CHUNK_BYTES = 192 << 10  # input that stays in the second-level cache beside a block of weights
_LEAST_TASK_PRODUCTS = 1 << 17
# In multiply-adds: fetching one weight from main memory, and transforming one value.
_WEIGHT_FETCH_COST, _TRANSFORM_COST = 20, 40


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def lanes_for(target: Target, dtype: DataType) -> int:
    return max(target.lanes * 4 // max(dtype.itemsize, 4), 4)


def winograd_lanes(target: Target, for_gpu: bool) -> int:
    """The channels that a transform handles at once. Vectors would not fit a GPU's registers."""
    return 1 if for_gpu else target.lanes


def _most_rows(target: Target, vectors: int) -> int:
    """Besides the sums, registers hold one row of weights and a broadcast input."""
    return min((target.registers - vectors - 1) // vectors, _MOST_ROWS)


def tile_vectors(target: Target, dtype: DataType, filters: int) -> int:
    """The tile width that wastes least on padding, with loads counted as a small cost."""
    needed = ceil_div(filters, lanes_for(target, dtype))

    def cost(vectors: int) -> float:
        loads_per_product = 1 / vectors + 1 / _most_rows(target, vectors)
        return ceil_div(needed, vectors) * vectors * (1 + 0.5 * loads_per_product)

    return min(range(1, target.registers // 8 + 1), key=cost)


def tile_rows(target: Target, vectors: int, rows: int, fitted: bool) -> int:
    """The tile height. Unless it is `fitted` to the rows, all but a single row share a program."""
    most = min(_most_rows(target, vectors), 8 if vectors > 2 else _MOST_ROWS)
    if rows == 1:
        return 1
    heights = (most, most * 5 // 6, most * 2 // 3) if fitted else (most,)
    return min(heights, key=lambda height: ceil_div(rows, height) * (height + 0.5))


def winograd_size(images: int, height: int, width: int, channels: int, filters: int) -> int | None:
    """The cheapest output tile for a 3x3 convolution, or None if the direct one is cheaper."""

    def cost(size: int | None) -> float:
        if size is None:
            return 9 * channels * filters * max(images * height * width, _WEIGHT_FETCH_COST)
        count = images * ceil_div(height, size) * ceil_div(width, size)
        products = channels * filters * max(count, _WEIGHT_FETCH_COST)
        return (size + 2) ** 2 * (products + _TRANSFORM_COST * count * (channels + filters))

    return min((None, 2, 4), key=cost)


@attrs.frozen
class Tasks:
    """Rows in chunks by blocks of filters in spans: the scalars of kernels/cpu/product.cl.mako."""

    chunk_rows: int
    chunks: int
    span_blocks: int
    spans: int
    chunk_divisor: int
    span_divisor: int


def wanted_tasks(cores: int, products: int) -> int:
    """How many tasks to aim for on a CPU with this many cores."""
    return max(min(cores * _TASKS_PER_CORE, products // _LEAST_TASK_PRODUCTS), 1)


def split_tasks(
    wanted: int, rows: int, tile: int, row_bytes: int, blocks: int, block_bytes: int
) -> Tasks:
    """Split first along whichever is larger, input or weights, so that each is read by one core."""
    tiles = ceil_div(rows, tile)
    chunks = min(ceil_div(rows * row_bytes, _CHUNK_BYTES), tiles)
    weights_lead = blocks * block_bytes > rows * row_bytes
    if weights_lead:
        spans = min(ceil_div(wanted, chunks), blocks)
        chunks = max(chunks, min(ceil_div(wanted, 2 * spans), tiles))
    else:
        chunks = max(chunks, min(wanted, tiles))
        spans = min(ceil_div(wanted, chunks), blocks)
    chunk_tiles, span_blocks = ceil_div(tiles, chunks), ceil_div(blocks, spans)
    chunks, spans = ceil_div(tiles, chunk_tiles), ceil_div(blocks, span_blocks)
    divisors = (1, chunks) if weights_lead else (spans, 1)
    return Tasks(chunk_tiles * tile, chunks, span_blocks, spans, *divisors)
