"""Attention and rotary embedding as exporters write them, in plain layers."""

import numpy as np

from armpy import layers

LOWEST = np.finfo(np.float32).min


def softmax(x, axis=-1):
    return x.apply(layers.SoftmaxDescriptor(axis=axis))


def where(condition, yes, no):
    operands = (np.float32(x) if np.isscalar(x) else x for x in (yes, no))
    return condition.apply(layers.WhereDescriptor(), *operands)


def without_nan(x, instead=0):
    return where(x.apply(layers.ElementwiseUnaryDescriptor("is_nan")), instead, x)


def swapped(x):
    """The last two axes exchanged."""
    return x.transpose(*range(x.rank - 2), x.rank - 1, x.rank - 2)


def joined(*parts, axis=-1):
    return parts[0].apply(layers.ConcatDescriptor(axis), *parts[1:])


def interleaved(a, b):
    return a.apply(layers.StackDescriptor(-1), b).reshape(*a.shape[:-1], 2 * a.shape[-1])


def expanded(x, *shape):
    """As ONNX's Expand is imported."""
    return x.apply(layers.ElementwiseDescriptor(lambda value: value, shape))


def repeated_heads(x, group):
    batch, heads, *matrix = x.shape
    copies = expanded(x[:, :, None], batch, heads, group, *matrix)
    return copies.reshape(batch, heads * group, *matrix)


def tiled(x, *multiples):
    return x.apply(layers.TileDescriptor(multiples))


def rotate_half(x):
    half = x.shape[-1] // 2
    return joined(-x[..., half:], x[..., :half])


def rotate_pairs(x):
    return interleaved(-x[..., 1::2], x[..., ::2])
