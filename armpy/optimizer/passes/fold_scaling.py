"""Folds BatchNormalization, or a constant factor per channel, into the weights before it."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence

import cachetools
import numpy as np

from armpy import layers
from armpy.layers import DataLayout, Descriptor
from armpy.network import Layer, Network, Tensor, Uses, rewrite
from armpy.network.constant_folding import view_of
from armpy.optimizer.comparing import are_alike, is_row_of
from armpy.optimizer.rounding_sensitivity import Decisions, has_whole_filter
from armpy.sizes import planned_empty

_ADDITIONS = (
    layers.ElementwiseBinaryDescriptor("add"),
    layers.ElementwiseDescriptor(lambda x, y: x + y),
)
_MULTIPLICATIONS = (
    layers.ElementwiseBinaryDescriptor("mul"),
    layers.ElementwiseDescriptor(lambda x, y: x * y),
)


def fold_scaling(network: Network) -> None:
    """Fold the factors, except into sums that must stay exact or that reach a comparison.

    Scaled weights round differently; `rounding_sensitivity.py` finds where that would matter.
    """
    rewrite(network, _as_bias)
    rewrite(network, functools.partial(_fold, Decisions.of(network)))


def _as_bias(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    """Make a constant term a transposed convolution's bias. Fusion does so for other products."""
    if layer.descriptor not in _ADDITIONS:
        return None
    x, term = sorted(layer.inputs, key=lambda each: bool(each.constant))
    product = uses.sole_producer(x, layers.TransposeConvolution2dDescriptor)
    if not product or product.inputs[2:] or not _channel_axis(product.descriptor):
        return None
    is_plain = x.dtype.is_float and not x.dtype.is_half and term.dtype is x.dtype
    if not (is_plain and term.constant and is_row_of(term, x) and are_alike(x, layer.outputs[0])):
        return None
    data, weights = product.inputs
    with layer.network.named(product.name):
        return [data.apply(product.descriptor, weights, term.reshape(term.size))]


def _fold(decisions: Decisions, layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    found = _scale_and_shift(layer)
    if found is None or layer.outputs[0] in decisions.tensors:
        return None
    x, scale, shift = found
    product = uses.sole_producer(x)
    if product is None or (axis := _channel_axis(product.descriptor)) is None:
        return None
    data, weights, *bias = product.inputs
    if not all(each.constant for each in (weights, *bias)) or not all(
        each.dtype is x.dtype for each in (*product.inputs, *layer.inputs)
    ):
        return None
    factors = [each.value for each in layer.inputs if each.constant]
    if not all(np.isfinite(each).all() for each in factors) or _are_whole(weights, axis):
        return None
    weights = weights * scale.reshape(-1, *[1] * (-1 - axis))
    bias = [each * scale for each in bias]
    if shift is not None:
        bias = [bias[0] + shift if bias else shift]
    with layer.network.named(product.name):
        return [data.apply(product.descriptor, weights, *bias)]


@cachetools.cached(
    cachetools.LRUCache(4096),
    key=lambda weights, filter_axis: (weights.constant.key, filter_axis),
    lock=threading.Lock(),
)
def _are_whole(weights: Tensor, filter_axis: int) -> bool:
    """Whether some filter holds whole numbers. It is cached so that later plans read no weights."""
    assert weights.constant
    filters = np.moveaxis(view_of(weights.constant), filter_axis, 0)
    return not filters.size or has_whole_filter(filters)


def _scale_and_shift(layer: Layer) -> tuple[Tensor, Tensor, Tensor | None] | None:
    """A layer as `x * scale + shift` along the last axis, with constant factors, if it is that."""
    descriptor, output = layer.descriptor, layer.outputs[0]
    variables = [each for each in layer.inputs if not each.constant]
    if len(variables) != 1 or not output.dtype.is_float or output.dtype.is_half:
        return None
    [x], constants = variables, [each for each in layer.inputs if each.constant]
    if not are_alike(x, output) or planned_empty(x.shape) or x.rank < 2:
        return None
    if isinstance(descriptor, layers.BatchNormalizationDescriptor):
        if x is layer.inputs[0] and (descriptor.data_layout == DataLayout.NHWC or x.rank == 2):
            return x, *descriptor.scale_and_shift(constants)
    elif descriptor in _MULTIPLICATIONS:
        [factor] = constants
        if is_row_of(factor, x):
            return x, factor.reshape(factor.size), None
    return None


def _channel_axis(product: Descriptor) -> int | None:
    """The axis of the weights, counted from the end, that becomes the output's last."""
    match product:
        case (
            layers.Convolution2dDescriptor(data_layout=DataLayout.NHWC)
            | layers.TransposeConvolution2dDescriptor(data_layout=DataLayout.NHWC)
        ):
            return -4
        case layers.DepthwiseConvolution2dDescriptor(data_layout=DataLayout.NHWC):
            return -1
        case layers.BatchMatMulDescriptor():
            return -2 if product.transpose_y else -1
        case layers.FullyConnectedDescriptor():
            return -2 if product.transpose_weights else -1
    return None
