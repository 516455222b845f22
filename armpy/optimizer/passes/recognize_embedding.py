"""Recognises an embedding that is written as a product of one-hot vectors and a table.

TensorFlow and JAX models often do that. A Gather reads one row, where the product reads them all.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from armpy import layers
from armpy.expressions import Symbol, call
from armpy.network import Layer, Tensor, Uses
from armpy.optimizer.formula_terms import before_conversion, number_of, operands_of
from armpy.optimizer.repetition import repetition_of
from armpy.sizes import planned_empty, same
from armpy.tensor import DataType


def recognize_embedding(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    if layer.descriptor != layers.BatchMatMulDescriptor() or len(layer.inputs) != 2:
        return None
    (vectors, table), [output] = layer.inputs, layer.outputs
    if not (table.constant and table.rank == 2 and table.size and table.dtype.is_float):
        return None
    if planned_empty(output.shape) or not (found := _hot_places(vectors)):
        return None
    if not np.isfinite(table.value).all():  # zero times such a value is NaN, in every row
        return None
    (indices, wraps), depth = found, table.shape[0]

    def row(at: Symbol) -> Symbol:
        """An index that is out of range picks an added row of zeros."""
        at = at.cast(DataType.INT64)
        at = call("where", at < 0, at + depth, at) if wraps else at
        return call("where", (at >= 0) & (at < depth), at, depth)

    rows = table.apply(layers.PadDescriptor(((0, 1), (0, 0))))
    return [rows.apply(layers.GatherDescriptor(0), indices.map(row)).reshape(*output.shape)]


def _hot_places(vectors: Tensor) -> tuple[Tensor, bool] | None:
    """Where each vector has its 1, and whether a negative index counts from the end."""
    if layer := vectors.made_by(layers.OneHotDescriptor):
        one_hot, (indices, on, off) = layer.descriptor, layer.inputs
        assert isinstance(one_hot, layers.OneHotDescriptor)
        is_plain = on.dtype.is_float and (number_of(on), number_of(off)) == (1, 0)
        if is_plain and one_hot.axis in (-1, indices.rank):
            return indices, one_hot.wrap_negative and not indices.dtype.is_unsigned
    for operands in operands_of(before_conversion(vectors), "equal"):
        for x, places in itertools.permutations(map(before_conversion, operands)):
            if x is None or places is None or not _counts_along_rows(places, vectors):
                continue
            indices = repetition.source if (repetition := repetition_of(x)) else x
            if indices.dtype.is_integer and same(indices.shape, (*vectors.shape[:-1], 1)):
                return indices, False
    return None


def _counts_along_rows(places: Tensor, vectors: Tensor) -> bool:
    """Whether `places` is the one row 0, 1, 2, ..., as long as a vector."""
    depth = vectors.shape[-1]
    if not (places.constant and places.dtype.is_integer and places.rank):
        return False
    is_row = same((places.size, places.shape[-1]), (depth, depth))
    return is_row and np.array_equal(places.value.ravel(), np.arange(places.size))
