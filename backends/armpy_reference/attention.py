"""Attention, for a block of one sequence's queries at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy import TensorInfo, layers
from armpy.layers import HeadLayout, UndefinedRows
from armpy.tensor import Array

#: A block has about this many scores, however many queries there are.
_BLOCK_SCORES = 1 << 18


def attention(layer: layers.AttentionDescriptor, output: TensorInfo, *inputs: Array) -> Array:
    query, keys, values, mask, bias, key_lengths, sinks = layer.named(inputs)
    n = layer.sizes([TensorInfo(each.shape, each.dtype) for each in inputs])
    result = np.empty(output.shape, output.dtype.numpy)

    # Each becomes a view of the shape (batch, key heads, group, positions, size).
    def grouped(x: Array, layout: HeadLayout | str = HeadLayout.HEADS_FIRST) -> Array:
        x = x if layout == HeadLayout.HEADS_FIRST else x.swapaxes(1, 2)
        return x.reshape(len(x), n.key_heads, x.shape[1] // n.key_heads, *x.shape[2:])

    query, results = grouped(query, layer.query_layout), grouped(result, layer.output_layout)
    keys, values = grouped(keys, layer.key_layout), grouped(values, layer.key_layout)
    all_scores = (n.batch, n.heads, n.queries, n.key_count)
    mask, bias = (x if x is None else grouped(np.broadcast_to(x, all_scores)) for x in (mask, bias))
    sink = -np.inf if sinks is None else sinks.reshape(n.key_heads, n.group, 1, 1)

    for sequence in range(n.batch):
        length = n.key_count
        if key_lengths is not None:
            length = min(max(int(key_lengths[sequence]), 0), length)
        own_keys, own_values = keys[sequence, ..., :length, :], values[sequence, ..., :length, :]
        positions = _query_positions(layer, n.queries, length)
        step = max(_BLOCK_SCORES // max(n.heads * length, 1), 1)
        for first in range(0, n.queries, step):
            block = np.s_[sequence, :, :, first : first + step]
            scores = query[block] @ own_keys.swapaxes(-1, -2) * layer.score_scale(n.key_size)
            if layer.soft_cap is not None:
                scores = np.tanh(scores / layer.soft_cap) * layer.soft_cap
            if mask is not None and mask.dtype == bool:
                scores = np.where(mask[block][..., :length], scores, layer.hidden_score)
            elif mask is not None:
                scores += mask[block][..., :length]
            if bias is not None:
                scores += bias[block][..., :length]
            ahead = np.arange(length) - positions[first : first + step, None]
            if layer.keys_ahead is not None:
                np.copyto(scores, -np.inf, where=ahead > layer.keys_ahead)
            if layer.window is not None:
                np.copyto(scores, -np.inf, where=-ahead >= layer.window)
            results[block] = _weighted_mean(scores, sink, own_values, layer.undefined_rows)
    return result


def _query_positions(layer: layers.AttentionDescriptor, queries: int, length: int) -> Array:
    first = length - queries if layer.first_position is None else layer.first_position
    return (max(first, 0) if layer.padded_queries else first) + np.arange(queries)


def _weighted_mean(
    scores: Array, sink: Any, values: Array, undefined: UndefinedRows | str
) -> Array:
    """`softmax(scores) @ values`, where the sink takes its share of the softmax."""
    top = np.maximum(scores.max(-1, keepdims=True, initial=-np.inf), sink)
    top[top == -np.inf] = 0
    powers = np.exp(scores - top)
    total = powers.sum(-1, keepdims=True) + np.exp(sink - top)
    mean: Array = powers @ values / total
    if undefined == UndefinedRows.NAN:
        return mean
    return np.where(total > 0 if undefined == UndefinedRows.ZERO else total != 0, mean, 0)
