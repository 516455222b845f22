"""Normalisation and softmax."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from armpy.errors import UnsupportedError
from armpy.formats.onnx.operators.arguments import axis_of, require
from armpy.formats.onnx.operators.reductions import first_extreme
from armpy.formats.onnx.table import NodeContext, operator, operator_family
from armpy.layers import BatchNormalizationDescriptor, Pooling2dDescriptor, SoftmaxDescriptor
from armpy.network import Tensor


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
    if node.output_count > 1 and not training_mode:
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
    result = data.apply(BatchNormalizationDescriptor(epsilon, "nchw"), *statistics)
    return [result.reshape(*x.shape).cast(x.dtype), *running]


@operator("InstanceNormalization")
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    require(
        x.rank > 2 and scale.shape == bias.shape == x.shape[1:2],
        f"scale {scale.info} and bias {bias.info} do not fit the channels of {x.info}",
    )
    real = x.decoded()
    mean, variance = _moments(real, list(range(2, x.rank)))
    scale, bias = (each.decoded().reshape(each.size, *[1] * (x.rank - 2)) for each in (scale, bias))
    return ((real - mean) * (scale / (variance + epsilon).map(np.sqrt)) + bias).cast(x.dtype)


def _moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    mean = x.mean(axes, keep_dims=True)
    return mean, ((x - mean) ** 2).mean(axes, keep_dims=True)


@operator("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    require(x.rank > 2, f"the input has rank 3 or more, not {x.info}")
    real = x.decoded()
    squares = (real**2).reshape(*x.shape[:2], 1, math.prod(x.shape[2:]))
    across = Pooling2dDescriptor("sum", (size, 1), padding=(((size - 1) // 2, size // 2), (0, 0)))
    sums = squares.apply(across).reshape(*x.shape)
    return (real / (sums * (alpha / size) + bias) ** beta).cast(x.dtype)


def _softmax(x: Tensor, axis: int) -> Tensor:
    return x.apply(SoftmaxDescriptor(axis=axis))


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = x.decoded() - x.max([axis], keep_dims=True)
    # The maximum's own 1 stays out of the sum, where it would swallow the small terms.
    small = shifted.map(lambda v: np.where(v == 0, 0, np.exp(v))).sum([axis], keep_dims=True)
    ties = (shifted == 0).cast(shifted.dtype).sum([axis], keep_dims=True) - 1
    return (shifted - (small + ties).map(np.log1p)).cast(x.dtype)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    positions = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.rank - 1 - axis))
    return (first_extreme("max", x, axis=axis) == positions).cast(x.dtype)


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
