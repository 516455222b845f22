"""Shares the tiles of a convolution or matrix product out among tasks."""

from __future__ import annotations

from typing import NamedTuple

from armpy.sizes import per_request
from armpy_opencl.schedule.common.rounding import ceil_div

#: This much input stays in the second-level cache, beside a block of weights.
_CHUNK_BYTES = 192 << 10


class ProductTasks(NamedTuple):
    """Scalars of kernels/cpu/product.cl.mako. A task is one chunk of rows by one span of blocks.

    A block is the filters of one tile. Dividing a task's number by the divisors gives its chunk and
    its span, so they decide which of the two changes between neighbouring tasks.
    """

    chunk_rows: int
    chunks: int
    span_blocks: int
    spans: int
    chunk_divisor: int
    span_divisor: int


@per_request
def split_product_tasks(
    wanted: int, rows: int, tile_height: int, row_bytes: int, blocks: int, block_bytes: int
) -> ProductTasks:
    """Make about `wanted` tasks.

    The larger of the input and the weights is split first, so that one core reads each part of it.
    """
    tiles = ceil_div(rows, tile_height)
    chunks = min(ceil_div(rows * row_bytes, _CHUNK_BYTES), tiles)
    weights_are_larger = blocks * block_bytes > rows * row_bytes
    if weights_are_larger:
        spans = min(ceil_div(wanted, chunks), blocks)
        chunks = max(chunks, min(ceil_div(wanted, 2 * spans), tiles))
    else:
        chunks = max(chunks, min(wanted, tiles))
        spans = min(ceil_div(wanted, chunks), blocks)
    chunk_tiles, span_blocks = ceil_div(tiles, chunks), ceil_div(blocks, spans)
    chunks, spans = ceil_div(tiles, chunk_tiles), ceil_div(blocks, span_blocks)
    divisors = (1, chunks) if weights_are_larger else (spans, 1)
    return ProductTasks(chunk_tiles * tile_height, chunks, span_blocks, spans, *divisors)
