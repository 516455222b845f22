"""Naive arithmetic that several families of cases compute their expected values with."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from armpy.tensor import Array


def each_real(function: Callable[..., Any]) -> Callable[..., Array]:
    """Applies a function of Python floats to each element."""
    return np.vectorize(function, otypes=[np.float64])


def each_integer(function: Callable[..., int]) -> Callable[..., Array]:
    """Applies a function of unbounded integers to each element, and wraps its results."""
    wrapping = np.vectorize(lambda *xs: function(*map(int, xs)) % 2**64, otypes=[np.uint64])
    return lambda *arrays: wrapping(*arrays).astype(arrays[0].dtype)


def window_cells(
    layer: Any, place: Sequence[int], window: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each tap of the window at one place of the output, with its position in the input image."""
    for tap in itertools.product(*map(range, window)):
        axes = zip(place, tap, layer.stride, layer.dilation, layer.padding, strict=True)
        yield tap, tuple(at * stride + i * gap - pad[0] for at, i, stride, gap, pad in axes)


def window_room(layer: Any, image: Sequence[int], window: Sequence[int]) -> list[float]:
    """How many strides the window can move along each axis of the padded image."""
    axes = zip(image, window, layer.stride, layer.dilation, layer.padding, strict=True)
    return [(size + sum(pad) - (n - 1) * gap - 1) / stride for size, n, stride, gap, pad in axes]


def pixel(images: Array, position: Sequence[int]) -> Array:
    """A view of every image's channels at one position."""
    return np.moveaxis(images, 0, -2)[tuple(position)]


def is_inside(position: Sequence[int], image: Sequence[int]) -> bool:
    return all(0 <= at < size for at, size in zip(position, image, strict=True))


def convolve(layer: Any, x: Array, weights: Array, bias: Array | int = 0) -> Array:
    """A channels-last convolution of any rank, with `[filters, *window, depth]` weights."""
    if layer.zero_points:
        x, weights = less_zero_points(layer, x, weights)
    (batch, *image, channels), (filters, *window, depth) = x.shape, weights.shape
    first_channels = np.arange(filters) // (filters // (channels // depth)) * depth
    channels_read = first_channels[:, None] + np.arange(depth)
    places = [int(room) + 1 for room in window_room(layer, image, window)]
    result = np.zeros((batch, *places, filters), x.dtype)
    for place in np.ndindex(*places):
        for tap, position in window_cells(layer, place, window):
            if is_inside(position, image):
                products = pixel(x, position)[:, channels_read] * pixel(weights, tap)
                pixel(result, place)[...] += products.sum(axis=-1)
    return result + bias


def multiply_matrices(layer: Any, x: Array, y: Array, bias: Array | int = 0) -> Array:
    if layer.zero_points:
        x, y = less_zero_points(layer, x, y)
    x, y = x.mT if layer.transpose_x else x, y.mT if layer.transpose_y else y
    return (x[..., None] * y[..., None, :, :]).sum(axis=-2) + bias


def less_zero_points(layer: Any, x: Array, y: Array) -> tuple[Array, Array]:
    return x.astype(np.int64) - layer.zero_points[0], y.astype(np.int64) - layer.zero_points[1]
