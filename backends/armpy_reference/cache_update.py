"""CacheUpdate."""

from __future__ import annotations

import numpy as np

from armpy import InputError, TensorInfo, layers
from armpy.tensor import Array


def cache_update(
    layer: layers.CacheUpdateDescriptor, output: TensorInfo, past: Array, rows: Array, starts: Array
) -> Array:
    if layer.rows_layout == layers.HeadLayout.POSITIONS_FIRST:
        rows = rows.swapaxes(1, 2)
    held, count, capacity = past.shape[2], rows.shape[2], output.shape[2]
    result = np.zeros(output.shape, past.dtype)
    for sequence, start in enumerate(starts.tolist()):
        if layer.circular:
            start %= capacity
        elif not 0 <= start <= min(held, capacity - count):
            raise InputError(
                f"{layer.kind}: the start {start} is out of range for {count} new rows "
                f"in a cache that holds {held} and has room for {capacity}"
            )
        kept = held if layer.keeps_later_rows else start
        result[sequence, :, :kept] = past[sequence, :, :kept]
        result[sequence][:, (start + np.arange(count)) % capacity] = rows[sequence]
    return result
