"""Shares the tiles of a convolution or matrix product out among tasks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from armpy.sizes import per_request
from armpy_opencl.schedule.common.rounding import ceil_div

#: This much of the second-level cache holds a chunk's input, beside two blocks of weights.
_CHUNK_SHARE = 3 / 8
#: What it costs Winograd's kernel to transform a filter, in tiles that it multiplies, and to
#: transform a tile, in filters.
_FILTER_COST, _TILE_COST = 5, 12
#: Cores differ in speed from moment to moment, so the last task ends late by this share of itself.
_STRAGGLING = 0.1


class ProductTasks(NamedTuple):
    """The scalars of kernels/cpu/product_task.cl.mako."""

    row_groups: int
    chunks: int
    blocks: int
    spans: int
    spans_first: int


@per_request
def split_product_tasks(
    wanted: int,
    cores: int,
    groups: int,
    input_bytes: int,
    blocks: int,
    block_bytes: int,
    cache: int,
) -> ProductTasks:
    """Make about `wanted` tasks, and as many for each core. A chunk's input stays in the `cache`.

    The larger of the input and the weights is split first, so that one core reads each part of it.
    """
    chunks = min(ceil_div(input_bytes, int(cache * _CHUNK_SHARE)), groups)
    weights_are_larger = blocks * block_bytes > input_bytes
    if weights_are_larger:
        spans = min(ceil_div(wanted, chunks), blocks)
        chunks = max(chunks, min(ceil_div(wanted, 2 * spans), groups))
    else:
        chunks = max(chunks, min(wanted, groups))
        spans = min(ceil_div(wanted, chunks), blocks)
    if chunks * spans > 1:
        if weights_are_larger:
            spans = _for_each_core(spans, chunks, cores, blocks)
        chunks = _for_each_core(chunks, spans, cores, groups)
    return ProductTasks(groups, chunks, blocks, spans, int(not weights_are_larger))


def _for_each_core(parts: int, other_parts: int, cores: int, most: int) -> int:
    """Raise `parts`, if `most` allows, until the cores can share the tasks evenly."""
    raised = parts + -parts % (cores // math.gcd(cores, other_parts))
    return raised if raised <= most else parts


@per_request
def split_winograd_tasks(
    cores: int, tiles: int, height: int, blocks: int, width: int, most_groups: int, most_pairs: int
) -> ProductTasks:
    """Find the quickest split. Each task transforms its own tiles and filters, so few are best.

    A group has `height` tiles, and a block has `width` filters. A task can hold `most_groups`
    groups, and `most_pairs` pairs of a group and a block.
    """

    groups = ceil_div(tiles, height)

    def splits() -> Iterator[tuple[int, int]]:
        for spans in {ceil_div(blocks, length) for length in range(1, most_pairs + 1)}:
            least = ceil_div(groups, min(most_groups, most_pairs // ceil_div(blocks, spans)))
            for chunks in range(least, min(least + 2 * cores, groups + 1)):
                yield chunks, spans

    def time(split: tuple[int, int]) -> float:
        chunks, spans = split
        rounds = ceil_div(chunks * spans, cores)
        # The busiest core's tasks have this size on average.
        all_rows = min(ceil_div(rounds * groups, chunks) * height, ceil_div(rounds, chunks) * tiles)
        rows, filters = all_rows / rounds, ceil_div(rounds * blocks, spans) * width / rounds
        task = rows * filters + _FILTER_COST * filters + _TILE_COST * rows
        return (rounds + _STRAGGLING) * task

    chunks, spans = min(splits(), key=time)
    return ProductTasks(groups, chunks, blocks, spans, int(tiles > blocks * width))
