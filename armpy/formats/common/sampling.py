"""Draws random values for the operators of both formats. A seed of None is the session's own."""

from __future__ import annotations

import numpy as np

from armpy import layers
from armpy.formats.common.arguments import require, require_rank
from armpy.network import Network, Tensor
from armpy.network.random_state import next_draw
from armpy.sizes import smallest
from armpy.tensor import DataType, Shape


def uniform(
    network: Network,
    shape: Shape,
    seed: int | None,
    dtype: DataType = DataType.FLOAT32,
    low: float = 0.0,
    high: float = 1.0,
) -> Tensor:
    require(dtype.is_float, f"it gives a floating type, not {dtype}")
    with np.errstate(all="ignore"):
        ends = np.array([low, high], dtype.numpy)
    if ends[0] >= ends[1]:  # the layer takes only a range that holds values
        return uniform(network, shape, seed, dtype) * (high - low) + low
    layer = layers.RandomUniformDescriptor(shape, low, high, seed or 0, dtype)
    return next_draw(network, seed is not None).apply(layer)


def normal(
    network: Network,
    shape: Shape,
    seed: int | None,
    dtype: DataType = DataType.FLOAT32,
    mean: float = 0.0,
    deviation: float = 1.0,
) -> Tensor:
    layer = layers.RandomNormalDescriptor(shape, mean, deviation, seed or 0, dtype)
    return next_draw(network, seed is not None).apply(layer)


def multinomial(logits: Tensor, count: int, seed: int | None, dtype: DataType) -> Tensor:
    """For each row of logits, `count` classes. One whose logit is not finite is never drawn."""
    require_rank(logits, 2)
    require(dtype in (DataType.INT32, DataType.INT64), f"classes are int32 or int64, not {dtype}")
    rows, classes = logits.shape
    require(classes > 0 <= count, f"{count} classes cannot be drawn from {logits.info}")
    logits = logits.decoded().map(lambda x: np.where(np.isfinite(x), x, -np.inf))
    weights = logits.map(lambda x, peak: np.exp(x - peak), logits.max(1, keep_dims=True))
    sums = weights.apply(layers.CumSumDescriptor(1))
    targets = uniform(logits.network, (rows, count), seed, sums.dtype) * sums[:, -1:]
    return _first_above(sums, targets).cast(dtype)


def _first_above(sums: Tensor, targets: Tensor) -> Tensor:
    """For each target, the first position in its row at which `sums` is larger, by bisection."""
    found, remaining = targets.map(lambda target: np.int32(0)), sums.shape[1]
    # The answer is one of the `remaining` positions from `found` on. Their count is halved four
    # times for each comparison, so that a plan serves a wide range of free sizes.
    while remaining > 1:
        for _ in range(4):
            half = remaining // 2
            probed = sums.apply(layers.GatherDescriptor(1, 1), found + (half - smallest(half, 1)))
            found = found + (probed <= targets).cast("int32") * half
            remaining -= half
    return found
