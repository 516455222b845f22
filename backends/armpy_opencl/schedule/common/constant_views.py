"""Looks at large constants without copying them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from armpy.tensor import Array

#: A slice of this many elements stays in the cache, and a test that fails reads little more.
_SLICE_ELEMENTS = 1 << 16


def float32_slices(*matrices: Array) -> Iterator[list[Array]]:
    """The same slice of each matrix in turn, in the order in which the first lies in memory."""
    if matrices[0].flags.f_contiguous:
        matrices = tuple(each.T for each in matrices)
    rows, columns = matrices[0].shape
    step = max(_SLICE_ELEMENTS // max(columns, 1), 1)
    for start in range(0, rows, step):
        yield [each[start : start + step].astype(np.float32, copy=False) for each in matrices]
