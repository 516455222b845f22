"""RoiAlign, one bin at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from armpy import TensorInfo
from armpy.layers import RoiAlignDescriptor as Layer
from armpy.tensor import Array
from armpy_reference.movement import checked_indices


class _Taps(NamedTuple):
    """What the samples of one bin read along one axis: two pixels each, if they are inside."""

    pixels: Array
    weights: Array
    #: The number of samples, with those that lie outside the image.
    samples: float


def roi_align(layer: Layer, output: TensorInfo, x: Array, regions: Array, owners: Array) -> Array:
    result = np.zeros(output.shape, x.dtype)
    corners = regions * layer.spatial_scale - (0.5 if layer.half_pixel else 0)
    owners = checked_indices(owners, len(x), layer.kind)
    for bins, (left, top, right, bottom), owner in zip(result, corners, owners, strict=True):
        rows = _taps_of_bins(layer, top, bottom, layer.bins[0], x.shape[1])
        columns = _taps_of_bins(layer, left, right, layer.bins[1], x.shape[2])
        for row, column in np.ndindex(layer.bins):
            bins[row, column] = _pooled(layer, x[owner], rows[row], columns[column])
    return result


def _taps_of_bins(layer: Layer, start: Any, end: Any, bins: int, size: int) -> list[_Taps]:
    length = (end - start if layer.half_pixel else np.maximum(end - start, 1)) / bins
    samples = layer.sampling_ratio or np.ceil(length)
    found = []
    for origin in start + np.arange(bins, dtype=start.dtype) * length:
        if layer.sampling_ratio:
            numbers = np.arange(samples, dtype=start.dtype)
        else:
            # A huge bin's samples are about a pixel apart, so only these can be inside the image.
            first = np.fmax(np.floor((-1 - origin) / (length / samples)) - 1, 0)
            numbers = first + np.arange(size + 8, dtype=start.dtype)
            numbers = numbers[numbers < samples]
        at = origin + (numbers + 0.5) * length / samples
        at = np.clip(at[(at >= -1) & (at <= size)], 0, size - 1)
        low = at.astype(np.intp)
        share = at - np.floor(at)
        pixels = np.concatenate([low, np.minimum(low + 1, size - 1)])
        found.append(_Taps(pixels, np.concatenate([1 - share, share]), float(samples)))
    return found


def _pooled(layer: Layer, image: Array, down: _Taps, across: _Taps) -> Array | int:
    weights = np.outer(down.weights, across.weights)[..., None]
    if not weights.size:
        return 0
    # A pixel without weight must not pass on a NaN.
    terms = np.where(weights == 0, 0, image[np.ix_(down.pixels, across.pixels)] * weights)
    samples = down.samples * across.samples
    if layer.maximum:
        return terms.max((0, 1), initial=0 if weights.size < 4 * samples else -np.inf)
    return terms.sum((0, 1), np.float64) / samples
