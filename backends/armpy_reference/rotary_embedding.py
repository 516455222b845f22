"""RotaryEmbedding."""

from __future__ import annotations

import numpy as np

from armpy import InputError, TensorInfo, layers
from armpy.tensor import Array


def rotary_embedding(
    layer: layers.RotaryEmbeddingDescriptor,
    output: TensorInfo,
    x: Array,
    cos: Array,
    sin: Array,
    ids: Array | None = None,
) -> tuple[Array, ...]:
    if ids is not None:
        if ids.size and not 0 <= int(ids.min()) <= int(ids.max()) < len(cos):
            raise InputError(f"{layer.kind}: a position is out of range for {len(cos)} places")
        cos, sin = (table[ids.astype(np.intp)] for table in (cos, sin))
    cos, sin, pairs = cos[:, None], sin[:, None], cos.shape[-1]
    if layer.interleaved:
        first, second = np.s_[..., 0 : 2 * pairs : 2], np.s_[..., 1 : 2 * pairs : 2]
    else:
        first, second = np.s_[..., 0:pairs:1], np.s_[..., pairs : 2 * pairs : 1]
    result = x.copy()
    turned = result.swapaxes(1, layer.head_axis)[:, : layer.turned_heads]
    a, b = turned[first], turned[second]
    turned[first], turned[second] = a * cos - b * sin, a * sin + b * cos
    return tuple(np.split(result, np.cumsum(layer.split)[:-1], layer.head_axis))
