"""ONNX's own Attention, and the TensorScatter that updates its cache."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from armpy import layers
from armpy.formats.common.arguments import axis_of, require
from armpy.formats.onnx.attention_call import AttentionCall
from armpy.formats.onnx.attention_heads import (
    Maybe,
    after,
    in_heads,
    side_by_side,
    swapped,
)
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.network import Tensor
from armpy.sizes import same
from armpy.tensor import MAX_ELEMENTS, DataType, TensorInfo


def _full_mask(mask: Tensor, total: int, may_be_short: bool) -> Tensor:
    """A Boolean or real mask. A short one hides the keys beyond its end."""
    if not (mask.dtype.is_float or mask.dtype is DataType.BOOLEAN):
        mask = mask.cast(DataType.FLOAT32)
    if not (may_be_short and mask.rank and mask.shape[-1] < total):
        return mask
    rest = mask.info.with_shape((*mask.shape[:-1], total - mask.shape[-1]))
    hidden = mask.network.fill(rest, -np.inf if mask.dtype.is_float else False)
    return mask.apply(layers.ConcatDescriptor(mask.rank - 1), hidden)


def _key_lengths(lengths: Tensor) -> Tensor:
    return lengths.map(lambda length: np.clip(length, 0, MAX_ELEMENTS).cast(DataType.INT32))


@operator("Attention", since=23)
def attention(
    node: NodeContext, query: Tensor, key: Tensor, value: Tensor, mask: Maybe = None,
    past_key: Maybe = None, past_value: Maybe = None, lengths: Maybe = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    softmax_precision: Literal[1, 10, 11, 16] = 1,
) -> list[Tensor]:  # fmt: skip
    """The softmax is computed in float32 or better, and in float64 if `softmax_precision` asks."""
    require(query.rank in (3, 4), f"it takes queries of rank 3 or 4, not {query.info}")
    require(query.rank == key.rank == value.rank, "its queries, keys and values differ in rank")
    require((past_key is None) == (past_value is None), "it takes both past inputs, or neither")
    require(past_key is None or lengths is None, "nonpad_kv_seqlen cannot go with past keys")
    require(min(left_window_size, right_window_size) >= -1, "a window's size is -1 or more")
    is_flat, has_cache = query.rank == 3, past_key is not None or node.wants(1) or node.wants(2)
    if is_flat:
        query = in_heads(query, q_num_heads)
        key, value = in_heads(key, kv_num_heads), in_heads(value, kv_num_heads)
        if has_cache:
            key, value = swapped(key), swapped(value)
    layout = "positions_first" if is_flat else "heads_first"
    key_layout = "heads_first" if has_cache else layout
    keys, values = after(past_key, key), after(past_value, value)
    total = keys.shape[2 if key_layout == "heads_first" else 1]

    first_position = None
    if lengths is None and (is_causal or max(left_window_size, right_window_size) >= 0):
        held = 0 if past_key is None else past_key.shape[2]
        if not same(held + query.shape[1 if is_flat else 2], total):
            first_position = held
    dtype = query.dtype
    working = DataType.FLOAT64 if softmax_precision == 11 else dtype
    call = AttentionCall(
        *(each.cast(working) for each in (query, keys, values)),
        mask=None if mask is None else node.once(_full_mask, mask, total, node.opset >= 24),
        key_lengths=None if lengths is None else node.once(_key_lengths, lengths),
        scale=scale,
        soft_cap=softcap if softcap > 0 else None,
        causal=bool(is_causal),
        window=min(left_window_size + 1, MAX_ELEMENTS) or None,
        lookahead=min(right_window_size, MAX_ELEMENTS) if right_window_size >= 0 else None,
        first_position=first_position,
        query_layout=layout,
        key_layout=key_layout,
        output_layout=layout,
    )
    result = call.result().cast(dtype)
    results = [side_by_side(result) if is_flat else result, keys, values]
    if node.wants(3):
        stages = (call.products, call.capped_products, call.scores, call.weights)
        results.append(stages[qk_matmul_output_mode]().cast(dtype))
    return results


@operator("TensorScatter", since=24)
def tensor_scatter(
    cache: Tensor, rows: Tensor, starts: Maybe = None,
    *, axis: int = -2, mode: Literal["linear", "circular"] = "linear",
) -> Tensor:  # fmt: skip
    axis = axis_of(axis, cache.rank)
    require(axis > 0, "the first axis is the batch, so it cannot be the sequence")
    others = [(x.rank, *x.shape[:axis], *x.shape[axis + 1 :]) for x in (cache, rows)]
    require(others[0] == others[1], f"it cannot write {rows.info} into {cache.info}")

    def in_four_axes(x: Tensor) -> Tensor:
        heads, size = math.prod(x.shape[1:axis]), math.prod(x.shape[axis + 1 :])
        return x.reshape(x.shape[0], heads, x.shape[axis], size)

    if starts is None:
        starts = cache.network.fill(TensorInfo(cache.shape[:1], DataType.INT32), 0)
    layer = layers.CacheUpdateDescriptor(keeps_later_rows=True, circular=mode == "circular")
    return in_four_axes(cache).apply(layer, in_four_axes(rows), starts).reshape(*cache.shape)
