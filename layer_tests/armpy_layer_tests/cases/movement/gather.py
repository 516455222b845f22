"""Gather."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import InputError, layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import ALL_TYPES, literal, random
from armpy_layer_tests.scenarios import invalid


def cases() -> Iterator[LayerCase]:
    gather = layers.GatherDescriptor
    for name, axis, shape in (
        ("rows", 0, (2, 4)),
        ("scalar-index", 1, ()),
        ("last-axis", -1, (9,)),
        ("no-indices", 1, (0,)),
    ):
        for kind in ALL_TYPES:
            inputs = [random((5, 5, 5), kind), random(shape, "int32", (-5, 4))]
            yield LayerCase(name, gather(axis), inputs, partial(np.take, axis=axis), exact=True)
    for kind in ("int64", "uint8"):
        inputs = [random((3, 6, 17)), random((3, 4), kind, (0, 5))]
        yield LayerCase("batched", gather(1, batch_dims=1), inputs, _gathered_by_batch, exact=True)
    refusal = Refusal("range", InputError, shape=(2, 3))
    for name, index, kind in (
        ("above", 4, "int32"),
        ("below", -5, "int32"),
        ("far", 2**32, "int64"),
    ):
        inputs = [random((4, 3)), literal([0, index], kind)]
        yield LayerCase(f"index-{name}-range", gather(), inputs, refusal)
    yield invalid("indices are integers", gather(), (4,), (4,))
    yield invalid("do not share", gather(1, batch_dims=1), (2, 3), random((3, 1), "int32"))


def _gathered_by_batch(data: Array, indices: Array) -> Array:
    return np.array([rows[picks] for rows, picks in zip(data, indices, strict=True)])
