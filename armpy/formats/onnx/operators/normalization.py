"""Normalisations and softmax."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.expressions import call
from armpy.formats.common.arguments import axis_of, require
from armpy.formats.common.shapes import coordinates
from armpy.formats.onnx.operators.reductions import first_extreme
from armpy.formats.onnx.registration import NodeContext, operator, operator_family
from armpy.network import Tensor
from armpy.tensor import DataType


@operator("BatchNormalization", since=7)
def batch_normalization(
    node: NodeContext,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Tensor]:
    if not (node.wants_only_first or training_mode):
        raise UnsupportedError("training outputs need training_mode, of opset 14")
    require(x.rank, "the input is a scalar")
    # Without `spatial`, every element of a sample has its own statistics.
    data = x if spatial and x.rank > 1 else x.reshape(x.shape[0], math.prod(x.shape[1:]))
    statistics = [each.reshape(each.size) for each in (mean, variance, bias, scale)]
    running = []
    if training_mode:
        axes = [0, *range(2, data.rank)]
        statistics[:2] = (each.reshape(each.size) for each in _moments(data.decoded(), axes))
        running = [
            (old * momentum + new * (1 - momentum)).cast(old.dtype)
            for old, new in zip((mean, variance), statistics, strict=False)
        ]
    result = data.apply(layers.BatchNormalizationDescriptor(epsilon, "nchw"), *statistics)
    return [result.reshape(*x.shape).cast(x.dtype), *running]


@operator("InstanceNormalization")
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    layer = layers.InstanceNormalizationDescriptor(eps=epsilon, data_layout="nchw")
    return x.apply(layer, scale, bias)


@operator("LayerNormalization")
def layer_normalization(
    node: NodeContext,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DataType = DataType.FLOAT32,
) -> list[Tensor]:
    """The statistics are computed in float32 or better, whatever `stash_type` asks for."""
    axes = list(range(axis_of(axis, x.rank), x.rank))
    factors = [scale] if bias is None else [scale, bias]
    result = x.apply(layers.LayerNormalizationDescriptor(epsilon, tuple(axes)), *factors)
    if node.wants_only_first:
        return [result]
    mean, variance = _moments(x.decoded(), axes)
    inverse = variance.map(lambda value: 1 / np.sqrt(value + epsilon))
    return [result, mean.cast(stash_type), inverse.cast(stash_type)]


@operator("RMSNormalization", since=23)
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axes = tuple(range(axis_of(axis, x.rank), x.rank))
    layer = layers.LayerNormalizationDescriptor(epsilon, axes, rms=True)
    return x.decoded().apply(layer, scale).cast(scale.dtype)


def _moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    mean = x.mean(axes, keep_dims=True)
    return mean, ((x - mean) ** 2).mean(axes, keep_dims=True)


@operator("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    require(x.rank > 2, f"the input has rank 3 or more, not {x.info}")
    require(size > 0, f"size must be above 0, not {size}")
    return x.apply(layers.NormalizationDescriptor(size, alpha / size, beta, bias, "across", "nchw"))


def _softmax(x: Tensor, axis: int) -> Tensor:
    return x.apply(layers.SoftmaxDescriptor(axis=axis))


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    return x.apply(layers.LogSoftmaxDescriptor(axis=axis))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    if not x.size:
        return x
    return (first_extreme("max", x, axis=axis) == coordinates(x, axis)).cast(x.dtype)


def along_axis(
    function: Callable[[Tensor, int], Tensor],
    node: NodeContext,
    x: Tensor,
    *,
    axis: int | None = None,
) -> Tensor:
    """Before opset 13 these work on all the axes from `axis` on, taken as one."""
    if node.opset >= 13:
        return function(x, axis_of(-1 if axis is None else axis, x.rank))
    axis = axis_of(1 if axis is None else axis, x.rank)
    return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), axis).reshape(*x.shape)


operator_family(along_axis, Softmax=_softmax, LogSoftmax=_log_softmax, Hardmax=_hardmax)


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    require(p in (1, 2), f"p is 1 or 2, not {p}")
    if p == 2:
        return x.apply(layers.L2NormalizationDescriptor(eps=0, axis=axis))
    real = x.decoded()
    norm = abs(real).sum([axis], keep_dims=True)
    return real.map(lambda value, n: call("where", n == 0, 0, value / n), norm).cast(x.dtype)
