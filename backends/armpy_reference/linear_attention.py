"""LinearAttention, one token after another."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.tensor import Array


def linear_attention(
    layer: layers.LinearAttentionDescriptor,
    output: TensorInfo,
    query: Array,
    keys: Array,
    values: Array,
    state: Array,
    decay: Array,
    rates: Array | None = None,
) -> tuple[Array, Array]:
    batch, tokens, heads, value_size = values.shape
    query = query.repeat(output.shape[2] // query.shape[2], 2)
    query = query.reshape(batch, tokens, heads, -1, query.shape[3])
    keys = keys.repeat(heads // keys.shape[2], 2)
    results = np.empty((*query.shape[:4], value_size), values.dtype)
    for token in range(tokens):
        key, value = keys[:, token, :, None], values[:, token, :, None]
        state = state * decay[:, token, :, :, None]
        if rates is not None:
            value = rates[:, token, :, None, None] * (value - key @ state)
        state += key.swapaxes(2, 3) * value
        results[:, token] = query[:, token] @ state * layer.scale
    return results, state
