"""Operators that draw random values, new in each run."""

from __future__ import annotations

import numpy as np

from armpy.formats.common import sampling
from armpy.formats.common.arguments import require, scalar, single
from armpy.formats.onnx.registration import Ints, NodeContext, operator
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo

#: The operators that may change the random state.
DRAWING = frozenset({
    "Bernoulli", "Dropout", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform",
    "RandomUniformLike",
})  # fmt: skip


def _bits(seed: float | None) -> int | None:
    """ONNX's seeds are floats, except Dropout's."""
    return None if seed is None else int(np.float64(seed).view(np.uint64))


@operator("RandomUniform")
def random_uniform(
    node: NodeContext,
    *,
    shape: Ints,
    dtype: DataType = DataType.FLOAT32,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return sampling.uniform(node.network, tuple(shape), _bits(seed), dtype, low, high)


@operator("RandomUniformLike")
def random_uniform_like(
    x: Tensor,
    *,
    dtype: DataType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return sampling.uniform(x.network, x.shape, _bits(seed), dtype or x.dtype, low, high)


@operator("RandomNormal")
def random_normal(
    node: NodeContext,
    *,
    shape: Ints,
    dtype: DataType = DataType.FLOAT32,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return sampling.normal(node.network, tuple(shape), _bits(seed), dtype, mean, scale)


@operator("RandomNormalLike")
def random_normal_like(
    x: Tensor,
    *,
    dtype: DataType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return sampling.normal(x.network, x.shape, _bits(seed), dtype or x.dtype, mean, scale)


@operator("Bernoulli")
def bernoulli(x: Tensor, *, dtype: DataType | None = None, seed: float | None = None) -> Tensor:
    chances = x.decoded()
    drawn = sampling.uniform(x.network, x.shape, _bits(seed), chances.dtype)
    return (drawn < chances).cast(dtype or x.dtype)


@operator("Multinomial")
def multinomial(
    logits: Tensor,
    *,
    dtype: DataType = DataType.INT32,
    sample_size: int = 1,
    seed: float | None = None,
) -> Tensor:
    return sampling.multinomial(logits, sample_size, _bits(seed), dtype)


@operator("Dropout", since=7)
def dropout_7(node: NodeContext, x: Tensor, *, ratio: float = 0.5) -> list[Tensor]:
    """Inference drops nothing, whatever the ratio."""
    mask = TensorInfo(x.shape, x.dtype if node.opset < 10 else DataType.BOOLEAN)
    return [x] if node.wants_only_first else [x, node.network.fill(mask, 1)]


@operator("Dropout", since=12)
def dropout(
    node: NodeContext,
    x: Tensor,
    ratio: Tensor | None = None,
    training: Tensor | None = None,
    *,
    seed: int | None = None,
) -> list[Tensor]:
    if training is None or (training.constant and not scalar(training)):
        return dropout_7(node, x)
    ratio = node.network.add_constant(0.5) if ratio is None else single(ratio)
    require(not ratio.constant or 0 <= scalar(ratio) < 1, "the ratio is not from 0 to below 1")
    rate = ratio.cast(DataType.FLOAT32) * single(training)
    kept = sampling.uniform(node.network, x.shape, _bits(seed)) >= rate
    return [(x.decoded() * kept / (1 - rate)).cast(x.dtype), kept]
