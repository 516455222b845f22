"""The fused operators that ONNX Runtime's transformer optimiser writes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.expressions import call
from armpy.formats.common.arguments import require
from armpy.formats.onnx.operators.activations import gelu
from armpy.formats.onnx.operators.integer_products import Zero, matmul_integer_to_float
from armpy.formats.onnx.operators.linear_algebra import matmul
from armpy.formats.onnx.operators.normalization import rms_normalization
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import Ints, NodeContext, operator, with_attributes_of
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
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    product = matmul(_matrices(a, transBatchA, transA), _matrices(b, transBatchB, transB))
    return (product * alpha).cast(a.dtype)


def _matrices(x: Tensor, rows_lead: int, flip: int) -> Tensor:
    if x.rank < 2:
        return x
    *batch, rows = [*range(1, x.rank - 1), 0] if rows_lead else range(x.rank - 1)
    return x.transpose(*batch, *((x.rank - 1, rows) if flip else (rows, x.rank - 1)))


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
    if node.wants_only_first:
        return [result]
    real = total.decoded()
    spread = real.reduce("variance", -1, keep_dims=True) + epsilon
    return [result, real.mean(-1, keep_dims=True), spread**-0.5, total]


@operator("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_normalization(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> list[Tensor]:
    total = _plus(_plus(x, bias), skip)
    square = (total.decoded() ** 2).mean(-1, keep_dims=True)
    mean = x.network.fill(square.info, 0)
    result = rms_normalization(total, scale, epsilon=epsilon)
    return [result, mean, (square + epsilon) ** -0.5, total]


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


def _attend(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    score_bias: Tensor | None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Ints = (),
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Tensor:
    """Self-attention, from queries, keys and values that lie side by side."""
    if past is not None:
        raise UnsupportedError("it cannot take past keys and values")
    require(projected.rank == 3, f"its projections {projected.info} are not a batch of sequences")
    batch, length, width = projected.shape
    sizes = tuple(qkv_hidden_sizes) or (width // 3,) * 3
    require(
        num_heads > 0 and len(sizes) == 3 and all(n > 0 and n % num_heads == 0 for n in sizes),
        f"hidden sizes {sizes} do not divide into {num_heads} heads",
    )
    split = layers.SplitDescriptor(sizes, 2)
    query, key, value = (
        part.reshape(batch, length, num_heads, part.shape[2] // num_heads).transpose(0, 2, 1, 3)
        for part in projected.network.add_layer(split, projected.decoded())
    )
    scores = query @ key.transpose(0, 1, 3, 2) * (scale or query.shape[3] ** -0.5)
    if mask is not None:
        hidden = _hidden_keys(mask, batch, length)
        scores = _plus(scores, hidden.cast(scores.dtype) * mask_filter_value)
    if unidirectional:
        steps = np.arange(length, dtype=np.int32)
        scores = scores.map(lambda v, i, j: np.where(j > i, -np.inf, v), steps[:, None], steps)
    mixed = _plus(scores, score_bias).apply(layers.SoftmaxDescriptor(axis=-1)) @ value
    return mixed.transpose(0, 2, 1, 3).reshape(batch, length, sizes[2]).cast(projected.dtype)


@operator("Attention", domain=MICROSOFT)
@with_attributes_of(_attend)
def attention(
    x: Tensor, weights: Tensor, bias: Tensor | None = None, mask: Tensor | None = None,
    past: Tensor | None = None, score_bias: Tensor | None = None,
    past_length: Tensor | None = None, **attributes: Any,
) -> Tensor:  # fmt: skip
    return _attend(_plus(matmul(x, weights), bias), mask, past, score_bias, **attributes)


@operator("QAttention", domain=MICROSOFT)
@with_attributes_of(_attend)
def quantized_attention(
    x: Tensor, weights: Tensor, bias: Tensor, x_scale: Tensor, w_scale: Tensor,
    mask: Tensor | None = None, x_zero: Zero = None, w_zero: Zero = None,
    past: Tensor | None = None, **attributes: Any,
) -> Tensor:  # fmt: skip
    projected = matmul_integer_to_float(x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    return _attend(projected, mask, past, None, **attributes)


def _hidden_keys(mask: Tensor, batch: int, length: int) -> Tensor:
    """Which keys may not be attended to.

    The mask holds each sequence's length, a flag for each key, or a flag for each query and key.
    """
    if mask.shape == (batch,):
        return mask.along(0, 4) <= np.arange(length, dtype=np.int32)
    if mask.shape not in ((batch, length), (batch, length, length)):
        raise UnsupportedError(f"it cannot take a mask of shape {mask.shape}")
    return (mask[:, None, None] if mask.rank == 2 else mask[:, None]) <= 0
