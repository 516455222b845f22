"""The fused float operators that ONNX Runtime's transformer optimiser writes."""

from __future__ import annotations

from typing import Literal

import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.expressions import call
from armpy.formats.onnx.operators.activations import gelu
from armpy.formats.onnx.operators.arguments import require
from armpy.formats.onnx.operators.matrices import matmul
from armpy.formats.onnx.operators.quantizing import MICROSOFT
from armpy.formats.onnx.table import Ints, NodeContext, operator
from armpy.network import Tensor
from armpy.tensor import TensorInfo


def _plus(x: Tensor, other: Tensor | None) -> Tensor:
    return x if other is None else (x + other).cast(x.dtype)


@operator("Gelu", domain=MICROSOFT)
@operator("BiasGelu", domain=MICROSOFT)
def bias_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(_plus(x, bias))


@operator("FastGelu", domain=MICROSOFT)
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(_plus(x, bias), approximate="tanh")


@operator("QuickGelu", domain=MICROSOFT)
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x.decoded().map(lambda v: v / (1 + call("exp", -alpha * v))).cast(x.dtype)


@operator("FusedMatMul", domain=MICROSOFT)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: Literal[0] = 0,
    transBatchB: Literal[0] = 0,
) -> Tensor:
    a, b = (
        x.transpose(*range(x.rank - 2), x.rank - 1, x.rank - 2) if flip and x.rank > 1 else x
        for x, flip in ((a, transA), (b, transB))
    )
    return (matmul(a, b) * alpha).cast(a.dtype)


@operator("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(
    node: NodeContext,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = _plus(_plus(x, bias), skip)
    result = _normalized(total, scale, shift, epsilon)
    if node.output_count == 1:
        return [result]
    real = total.decoded()
    spread = real.reduce("variance", -1, keep_dims=True) + epsilon
    return [result, real.mean(-1, keep_dims=True), spread**-0.5, total]


def _normalized(x: Tensor, scale: Tensor, shift: Tensor | None, epsilon: float) -> Tensor:
    extras = [scale] if shift is None else [scale, shift]
    return x.apply(layers.LayerNormalizationDescriptor(eps=epsilon), *extras)


@operator("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,
) -> list[Tensor]:
    require(ids.rank == 2, f"{ids.info} is not a batch of sequences")
    look_up = layers.GatherDescriptor()
    places = np.arange(ids.shape[1]) if position_ids is None else position_ids
    total = _plus(words.apply(look_up, ids), positions.apply(look_up, places))
    if segments is not None and segment_ids is not None:
        total = _plus(total, segments.apply(look_up, segment_ids))
    if mask is None:
        lengths = ids.network.fill(TensorInfo(ids.shape[:1], "int32"), 0)
    else:
        lengths = (mask == 1).cast("int32").sum(-1)
    return [_normalized(total, scale, shift, epsilon), lengths, total]


@operator("Attention", domain=MICROSOFT)
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    score_bias: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    qkv_hidden_sizes: Ints = (),
    scale: float = 0.0,
    unidirectional: Literal[0] = 0,
) -> Tensor:
    """An encoder's self-attention, from the projections on."""
    if past is not None:
        raise UnsupportedError("it cannot take past keys and values")
    require(x.rank == 3 and weights.rank == 2, f"it cannot project {x.info} by {weights.info}")
    sizes = tuple(qkv_hidden_sizes) or (weights.shape[1] // 3,) * 3
    require(
        num_heads > 0 and len(sizes) == 3 and all(n > 0 and n % num_heads == 0 for n in sizes),
        f"hidden sizes {sizes} do not divide into {num_heads} heads",
    )
    batch, length = x.shape[:2]
    projected = _plus(matmul(x, weights), bias).decoded()
    query, key, value = (
        part.reshape(batch, length, num_heads, part.shape[2] // num_heads).transpose(0, 2, 1, 3)
        for part in x.network.add_layer(layers.SplitDescriptor(sizes, 2), projected)
    )
    scores = query @ key.transpose(0, 1, 3, 2) * (scale or query.shape[3] ** -0.5)
    if mask is not None:
        hidden = _hidden_keys(mask, batch, length)
        scores = _plus(scores, hidden.cast(scores.dtype) * mask_filter_value)
    mixed = _plus(scores, score_bias).apply(layers.SoftmaxDescriptor(axis=-1)) @ value
    return mixed.transpose(0, 2, 1, 3).reshape(batch, length, sizes[2]).cast(x.dtype)


def _hidden_keys(mask: Tensor, batch: int, length: int) -> Tensor:
    """From each sequence's length, or from flags for each key or each pair."""
    if mask.shape == (batch,):
        return mask.along(0, 4) <= np.arange(length, dtype=np.int32)
    if mask.shape not in ((batch, length), (batch, length, length)):
        raise UnsupportedError(f"it cannot take a mask of shape {mask.shape}")
    return (mask[:, None, None] if mask.rank == 2 else mask[:, None]) <= 0
