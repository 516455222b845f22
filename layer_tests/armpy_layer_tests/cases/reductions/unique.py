"""SortRows and Unique, against Python's own sorting of tuples."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.cases.reductions.operands import TIES_AND_NANS
from armpy_layer_tests.operands import QUINT8, Operand, literal, random
from armpy_layer_tests.scenarios import invalid


def _keys(items: Array) -> list[tuple[Any, ...]]:
    """A tuple for each item along the first axis, in which NaN comes last and equals itself."""
    return [
        tuple((1, 0) if math.isnan(value) else (0, value) for value in item.ravel().tolist())
        for item in items
    ]


def row_order(x: Array) -> list[int]:
    return sorted(range(len(x)), key=_keys(x).__getitem__)


def _grouped(layer: layers.UniqueDescriptor, x: Array) -> tuple[Any, ...]:
    keys = _keys(x.ravel() if layer.axis is None else np.moveaxis(x, layer.axis, 0))
    sizes = Counter(keys)
    groups = sorted(sizes) if layer.sort else list(sizes)
    unused = [0] * (len(keys) - len(groups))
    return (
        [keys.index(group) for group in groups] + unused,
        [groups.index(key) for key in keys],
        [sizes[group] for group in groups] + unused,
        len(groups),
    )


def _sorting_cases() -> Iterator[LayerCase]:
    def case(name: str, x: Operand) -> LayerCase:
        return LayerCase(name, layers.SortRowsDescriptor(), [x], row_order, "int32", exact=True)

    for rows in (0, 1, 2, 3, 64, 65, 9001):
        yield case(f"{rows}-rows", random((rows, 3), "int32", (-2, 2)))
    yield case("no-columns", random((5, 0), "int32"))
    for kind in ("float32", "float16", "bool", QUINT8):
        yield case("types", random((37, 2), kind))
    yield case("beyond-32-bits", literal([[2**32 + 1], [2], [-(2**32)]], "int64"))
    nan, inf = np.nan, np.inf
    special = [[nan, 2], [0.0, 1], [inf, nan], [nan, 1], [-0.0, 0], [inf, inf], [-inf, 0]]
    yield case("special", literal(special, "float32"))
    yield invalid("takes a matrix", layers.SortRowsDescriptor(), (5,))


def cases() -> Iterator[LayerCase]:
    yield from _sorting_cases()
    inputs = {
        "elements": (random((7, 31), "int32", (-20, 20)), None),
        "scalar": (random((), "int32"), None),
        "empty": (random((0, 3), "int32"), None),
        "ties-and-nan": (TIES_AND_NANS, None),
        "rows": (random((40, 2, 2), "int32", (0, 1)), 0),
        "last-axis": (random((2, 2, 40), "bool"), -1),
        "empty-slices": (random((0, 3), "int32"), 1),
    }
    for (name, (x, axis)), sort in itertools.product(inputs.items(), (True, False)):
        layer = layers.UniqueDescriptor(axis, sort)
        name += "-sorted" * sort
        yield LayerCase(name, layer, [x], partial(_grouped, layer), ["int32"] * 4, exact=True)
    yield invalid("out of range", layers.UniqueDescriptor(2), (2, 3))
