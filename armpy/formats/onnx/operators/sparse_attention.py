"""Phi-3-small's SparseAttention: GroupQueryAttention in which each head sees only some blocks."""

from __future__ import annotations

import numpy as np

from armpy.formats.common.arguments import integers, require, require_rank, valid_shape
from armpy.formats.onnx.attention_heads import Maybe
from armpy.formats.onnx.grouped_cache import places_of, step_of
from armpy.formats.onnx.operators.grouped_attention import group_query_attention
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import example
from armpy.tensor import Array


def _seen_blocks(row_starts: Tensor, columns: Tensor) -> Array:
    """Whether a block of queries sees a block of keys, in each layout. Both inputs are CSR."""
    fits = row_starts.rank == columns.rank == 2 and row_starts.shape[0] == columns.shape[0]
    fits = fits and row_starts.size > 0 and row_starts.dtype.is_integer and columns.dtype.is_integer
    require(fits, f"{row_starts.info} and {columns.info} are no layouts of blocks")
    layouts, blocks = int(row_starts.shape[0]), int(row_starts.shape[1]) - 1
    seen = np.zeros(valid_shape((layouts, blocks, blocks), "the layouts' shape"), bool)
    for table, starts, listed in zip(seen, row_starts.value, columns.value, strict=True):
        counts = np.diff(starts.astype(np.int64))
        in_order = starts[0] == 0 and (counts >= 0).all() and starts[-1] <= len(listed)
        require(in_order, "block_row_indices must rise from 0, within block_col_indices")
        used = listed[: starts[-1]]
        require(((used >= 0) & (used < blocks)).all(), "a block's column is out of range")
        table[np.repeat(np.arange(blocks), counts), used] = True
    return seen


def _mask(
    last_places: Tensor, row_starts: Tensor, columns: Tensor,
    length: int, total: int, heads: int, block_size: int,
) -> Tensor:  # fmt: skip
    """The keys in the blocks that each query sees. The heads take turns with the layouts."""
    network, seen = last_places.network, _seen_blocks(row_starts, columns)
    require(total <= seen.shape[1] * block_size, f"its layouts end before {example(total)} tokens")
    places = places_of(step_of(last_places, None, length, total), length)
    rows = network.add_constant(seen).take(places // block_size, axis=1).transpose(1, 0, 2, 3)
    rows = rows.take(positions(network, heads, lambda head: head % len(seen)), axis=1)
    return rows.take(positions(network, total, lambda key: key // block_size), axis=3)


def _last_places(lengths: Tensor) -> Tensor:
    return lengths - 1


@operator("SparseAttention", domain=MICROSOFT)
def sparse_attention(
    node: NodeContext, x: Tensor, key: Maybe, value: Maybe, past_key: Tensor, past_value: Tensor,
    row_starts: Tensor, columns: Tensor, total_length: Tensor, lengths: Tensor,
    cos: Maybe = None, sin: Maybe = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
) -> list[Tensor]:  # fmt: skip
    require_rank(x, 3)
    require(0 < num_heads <= x.shape[2], f"{x.info} does not hold {num_heads} heads")
    require(0 < sparse_block_size < 2**31, f"a block cannot have {sparse_block_size} tokens")
    last = node.once(_last_places, lengths)
    [total] = integers(total_length, "total_sequence_length", 1, guess=[example(x.shape[1])])
    sizes = (x.shape[1], total, num_heads, sparse_block_size)
    return group_query_attention(
        node, x, key, value, past_key, past_value, last, total_length, cos, sin,
        attention_bias=node.once(_mask, last, row_starts, columns, *sizes),
        num_heads=num_heads,
        kv_num_heads=kv_num_heads,
        do_rotary=do_rotary,
        rotary_interleaved=rotary_interleaved,
        scale=scale,
    )  # fmt: skip
