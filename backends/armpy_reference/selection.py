"""Layers that find and order elements by their values."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.tensor import Array


def nonzero(layer: layers.NonZeroDescriptor, output: TensorInfo, x: Array) -> tuple[Array, Array]:
    found, positions = np.flatnonzero(x), np.zeros(x.size, np.int32)
    positions[: found.size] = found
    return positions, np.array(found.size, np.int32)


def sort_rows(layer: layers.SortRowsDescriptor, output: TensorInfo, x: Array) -> Array:
    return np.lexsort(x.T[::-1]).astype(np.int32)
