"""Moves a 1x1 convolution in front of the enlargement that it reads, where there are fewer pixels.

Resizing mixes pixels and this convolution mixes channels, so their order is free. The decoders and
pyramids of segmentation networks often concatenate the enlarged image with others first.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import cast

import attrs

from armpy import layers
from armpy.network import Layer, Tensor, Uses
from armpy.sizes import example, holds_sizes, same

_LEAST_GROWTH = 4
_SPATIAL = {1, 2}
_ALONG_CHANNELS = layers.ConcatDescriptor(3), layers.ConcatDescriptor(-1)


def convolve_before_resizing(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    if not _is_pointwise(layer):
        return None
    image, weights, *bias = layer.inputs
    joined = uses.sole_producer(image, layers.ConcatDescriptor)
    parts = joined.inputs if joined and joined.descriptor in _ALONG_CHANNELS else [image]
    resizes = [_enlargement(part, weights.shape[0], uses) for part in parts]
    if not any(resizes):
        return None

    edges = itertools.accumulate((part.shape[-1] for part in parts), initial=0)
    shares = [weights[..., start:end] for start, end in itertools.pairwise(edges)]
    # A resize keeps a constant as it is, so a lone part takes the bias while it is small.
    early_bias, late_bias = ([], bias) if parts[1:] else (bias, [])
    terms = []
    if kept := [i for i, resize in enumerate(resizes) if not resize]:
        rest, their_weights = (_joined([each[i] for i in kept]) for each in (parts, shares))
        terms.append(rest.apply(layer.descriptor, their_weights))
    for resize, share in zip(resizes, shares, strict=True):
        if resize:
            small = resize.inputs[0].apply(layer.descriptor, share, *early_bias)
            if kept and same(small.shape[1:3], (1, 1)):  # the sum broadcasts it
                terms.append(small)
            else:
                with layer.network.named(resize.name):
                    terms.append(small.apply(_spatial_part(resize)))
    return [functools.reduce(operator.add, [*terms, *late_bias])]


def _is_pointwise(layer: Layer) -> bool:
    descriptor = layer.descriptor
    if type(descriptor) is not layers.Convolution2dDescriptor or holds_sizes(descriptor):
        return False
    if descriptor != layers.Convolution2dDescriptor():
        return False
    _, weights, *_ = layer.inputs
    dtype = layer.outputs[0].dtype
    return (
        dtype.is_float
        and not dtype.is_half
        and all(each.dtype is dtype and each.size for each in layer.inputs)
        and weights.info.constant
        and weights.shape[1:3] == (1, 1)
    )


def _enlargement(part: Tensor, filters: int, uses: Uses) -> Layer | None:
    """The Resize that makes `part`, if it enlarges enough and moving it adds no channels to it."""
    resize = uses.sole_producer(part, layers.ResizeDescriptor)
    if resize is None or resize.inputs[1:] or filters > example(part.shape[-1]):
        return None
    descriptor, [small] = cast(layers.ResizeDescriptor, resize.descriptor), resize.inputs
    if descriptor.exclude_outside or descriptor.coordinates == "tf_crop_and_resize":
        return None  # some of its pixels may be no average of the input's
    grows = example(part.size) >= _LEAST_GROWTH * example(small.size)
    return resize if grows and descriptor.changed_axes(small.shape) <= _SPATIAL else None


def _spatial_part(layer: Layer) -> layers.ResizeDescriptor:
    """The resize for height and width alone. ONNX's also lists the channels, which have changed."""
    resize = cast(layers.ResizeDescriptor, layer.descriptor)
    axes = resize.resized_axes(4)
    kept = [i for i, axis in enumerate(axes) if axis in _SPATIAL]
    return attrs.evolve(
        resize,
        axes=tuple(axes[i] for i in kept),
        size=tuple(resize.size[i] for i in kept),
        scales=resize.scales and tuple(resize.scales[i] for i in kept),
        regions=None,
    )


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].apply(layers.ConcatDescriptor(-1), *parts[1:]) if parts[1:] else parts[0]
