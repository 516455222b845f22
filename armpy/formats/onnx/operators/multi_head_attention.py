"""The attention operators that ONNX Runtime's transformer optimiser writes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import require, require_rank
from armpy.formats.onnx.attention_call import AttentionCall
from armpy.formats.onnx.attention_heads import (
    Maybe,
    after,
    in_heads,
    refuse,
    side_by_side,
    split,
    swapped,
)
from armpy.formats.onnx.operators.fused_transformers import plus
from armpy.formats.onnx.operators.integer_products import Zero, matmul_integer_to_float
from armpy.formats.onnx.operators.linear_algebra import matmul
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import Ints, NodeContext, operator, with_attributes_of
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import equal, example, same


def _hidden_keys(mask: Tensor, batch: int, length: int, total: int) -> Tensor:
    """Which of the `total` keys may not be attended to.

    The mask holds each sequence's end, those ends and then the starts, a flag for each key, or a
    flag for each query and key.
    """
    keys = positions(mask.network, total)
    if mask.shape == (batch,):
        return mask.along(0, 4) <= keys
    if mask.shape == (2 * batch,):
        return (mask[:batch].along(0, 4) <= keys) | (mask[batch:].along(0, 4) > keys)
    if mask.shape != ((batch, total) if mask.rank == 2 else (batch, length, total)):
        raise UnsupportedError(f"it cannot take a mask of shape {example(mask.shape)}")
    return (mask[:, None, None] if mask.rank == 2 else mask[:, None]) <= 0


def _penalties(mask: Tensor, batch: int, length: int, total: int, penalty: float) -> Tensor:
    """These operators lower a hidden key's score by a finite amount."""
    return _hidden_keys(mask, batch, length, total).cast("float32") * penalty


def _attention_call(
    node: NodeContext, query: Tensor, keys: Tensor, values: Tensor, heads_first: bool,
    past_length: int, mask: Maybe, score_bias: Maybe,
    *, mask_filter_value: float = -10000.0, scale: float = 0.0, unidirectional: int = 0,
) -> AttentionCall:  # fmt: skip
    """`heads_first` is the layout of the keys and values. The query has its positions first."""
    (batch, length, _, _), total = query.shape, keys.shape[2 if heads_first else 1]
    if mask is not None:
        penalties = node.once(_penalties, mask, batch, length, total, mask_filter_value)
        score_bias = node.once(plus, penalties, score_bias)
    first_position = None
    if unidirectional and not same(past_length + length, total):
        # A single query sees all the keys.
        first_position = past_length + equal(length, 1) * total
    return AttentionCall(
        query, keys, values,
        mask=score_bias,
        scale=scale or None,
        causal=bool(unidirectional),
        first_position=first_position,
        query_layout="positions_first",
        key_layout="heads_first" if heads_first else "positions_first",
        output_layout="positions_first",
    )  # fmt: skip


@with_attributes_of(_attention_call)
def _self_attention(
    node: NodeContext,
    projected: Tensor,
    mask: Maybe,
    past: Maybe,
    score_bias: Maybe,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    rotary_embedding_dim: int = 0,  # concerns only `do_rotary`
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Ints = (),
    **attributes: Any,
) -> list[Tensor]:
    """Attention from queries, keys and values that lie side by side. `past` stacks the last two."""
    require(projected.rank == 3, f"its projections {projected.info} are not a batch of sequences")
    sizes = tuple(qkv_hidden_sizes) or (projected.shape[2] // 3,) * 3
    require(len(sizes) == 3, f"{list(sizes)} are not three hidden sizes")
    query, key, value = (in_heads(each, num_heads) for each in split(projected, sizes))
    has_cache, held = past is not None or not node.wants_only_first, 0
    if has_cache:
        key, value = swapped(key), swapped(value)
    if past is not None:
        require(past.rank == 5 and past.shape[0] == 2, f"{past.info} is not past keys and values")
        key, value, held = after(past[0], key), after(past[1], value), past.shape[3]
    call = _attention_call(node, query, key, value, has_cache, held, mask, score_bias, **attributes)
    result = side_by_side(call.result())
    if has_cache and sizes[1] == sizes[2]:
        return [result, key.apply(layers.StackDescriptor(0), value)]
    return [result]


@operator("Attention", domain=MICROSOFT)
@with_attributes_of(_self_attention)
def attention(
    node: NodeContext, x: Tensor, weights: Tensor, bias: Maybe = None, mask: Maybe = None,
    past: Maybe = None, score_bias: Maybe = None, past_length: Maybe = None, **attributes: Any,
) -> list[Tensor]:  # fmt: skip
    projected = plus(matmul(x, weights), bias)
    return _self_attention(node, projected, mask, past, score_bias, **attributes)


@operator("QAttention", domain=MICROSOFT)
@with_attributes_of(_self_attention)
def quantized_attention(
    node: NodeContext, x: Tensor, weights: Tensor, bias: Tensor, x_scale: Tensor, w_scale: Tensor,
    mask: Maybe = None, x_zero: Zero = None, w_zero: Zero = None, past: Maybe = None,
    **attributes: Any,
) -> list[Tensor]:  # fmt: skip
    projected = matmul_integer_to_float(x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    return _self_attention(node, projected, mask, past, None, **attributes)


@operator("MultiHeadAttention", domain=MICROSOFT)
@with_attributes_of(_attention_call)
def multi_head_attention(
    node: NodeContext, x: Tensor, key: Maybe = None, value: Maybe = None, bias: Maybe = None,
    mask: Maybe = None, score_bias: Maybe = None, past_key: Maybe = None, past_value: Maybe = None,
    past_sequence_length: Maybe = None, cache_indirection: Maybe = None,
    *, num_heads: int, **attributes: Any,
) -> list[Tensor]:  # fmt: skip
    """Keys and values of rank 4 are already in heads, and have their bias."""
    refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    if key is None or value is None:
        raise UnsupportedError("it cannot take packed queries, keys and values")
    require_rank(x, 3)
    require_rank(value, key.rank)
    require((past_key is None) == (past_value is None), "it takes both past inputs, or neither")
    biases: list[Any] = [None] * 3
    if bias is not None:
        biases = split(bias, (x.shape[2], x.shape[2], bias.size - 2 * x.shape[2]))
    query, heads_first = in_heads(plus(x, biases[0]), num_heads), key.rank == 4
    if not heads_first:
        key = in_heads(plus(key, biases[1]), num_heads)
        value = in_heads(plus(value, biases[2]), num_heads)
        if past_key is not None or not node.wants_only_first:
            key, value, heads_first = swapped(key), swapped(value), True
    require(key.shape[1 if heads_first else 2] == num_heads, f"it takes {num_heads} heads of keys")
    keys, values = after(past_key, key), after(past_value, value)
    held = 0 if past_key is None else past_key.shape[2]
    call = _attention_call(
        node, query, keys, values, heads_first, held, mask, score_bias, **attributes
    )
    results = [side_by_side(call.result()), keys, values]
    if node.wants(3):
        results.append(call.scores(hidden=float(np.finfo(np.float32).min)).cast(x.dtype))
    return results
