"""The fused operators that ONNX Runtime's transformer optimiser writes, besides attention."""

from __future__ import annotations

from typing import Literal

from armpy import layers
from armpy.errors import ModelError
from armpy.expressions import call
from armpy.formats.common.arguments import require
from armpy.formats.common.shapes import coordinates
from armpy.formats.onnx.operators.activations import gelu
from armpy.formats.onnx.operators.linear_algebra import matmul
from armpy.formats.onnx.operators.normalization import rms_normalization
from armpy.formats.onnx.operators.quantization import MICROSOFT, dequantize
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.network import Tensor
from armpy.tensor import TensorInfo


def plus(x: Tensor, other: Tensor | None) -> Tensor:
    return x if other is None else (x + other).cast(x.dtype)


@operator("Gelu", domain=MICROSOFT)
@operator("BiasGelu", domain=MICROSOFT)
def bias_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(plus(x, bias))


@operator("FastGelu", domain=MICROSOFT)
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(plus(x, bias), approximate="tanh")


@operator("QuickGelu", domain=MICROSOFT)
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x.decoded().map(lambda v: v / (1 + call("exp", -alpha * v))).cast(x.dtype)


@operator("TransposeMatMul", domain=MICROSOFT)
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
) -> list[Tensor | None]:
    total = plus(plus(x, bias), skip)
    result = _normalized(total, scale, shift, epsilon)
    if not (node.wants(1) or node.wants(2)):
        return [result, None, None, total]
    real = total.decoded()
    spread = real.reduce("variance", -1, keep_dims=True) + epsilon
    return [result, real.mean(-1, keep_dims=True), spread**-0.5, total]


@operator("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_normalization(
    node: NodeContext,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor | None]:
    total = plus(plus(x, bias), skip)
    result = rms_normalization(total, scale, epsilon=epsilon)
    if not (node.wants(1) or node.wants(2)):
        return [result, None, None, total]
    square = (total.decoded() ** 2).mean(-1, keep_dims=True)
    mean = x.network.fill(square.info, 0)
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
    places = coordinates(ids, 1) if position_ids is None else position_ids
    total = plus(words.apply(look_up, ids), positions.apply(look_up, places))
    if segments is not None and segment_ids is not None:
        total = plus(total, segments.apply(look_up, segment_ids))
    if mask is None:
        lengths = ids.network.fill(TensorInfo(ids.shape[:1], "int32"), 0)
    else:
        lengths = (mask == 1).cast("int32").sum(-1)
    return [_normalized(total, scale, shift, epsilon), lengths, total]


@operator("QEmbedLayerNormalization", domain=MICROSOFT)
def quantized_embed_layer_normalization(
    ids: Tensor, segment_ids: Tensor | None, *inputs: Tensor | None, epsilon: float = 1e-12
) -> list[Tensor]:
    """`inputs` holds five tables of 8-bit values, the mask, five scales and five zero points."""
    require(len(inputs) == 16, f"it takes 18 inputs, not {len(inputs) + 2}")
    words, positions, segments, scale, shift = (
        None if table is None or step is None else dequantize(table, step, zero)
        for table, step, zero in zip(inputs[:5], inputs[6:11], inputs[11:], strict=True)
    )
    if words is None or positions is None or scale is None or shift is None:
        raise ModelError("a table or its scale is missing")
    tables = (words, positions, segments, scale, shift)
    return embed_layer_normalization(ids, segment_ids, *tables, inputs[5], epsilon=epsilon)[:2]
