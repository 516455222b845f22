"""GatherNd, GatherElements and the two scatters, against loops over single indices."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import InputError, layers
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import ALL_TYPES, QUINT8, Operand, TypeLike, literal, random
from armpy_layer_tests.scenarios import invalid

_COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    "update": lambda old, new: new,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
#: The shapes of the data and of the indices.
_SLICES: dict[str, tuple[Shape, Shape]] = {
    "rows": ((3, 1030), (7, 1)),
    "slices": ((3, 4, 19), (2, 9, 2)),
    "elements": ((3, 4, 5), (40, 3)),
    "one-element": ((3,), (1,)),
    "no-coordinates": ((3, 4), (2, 0)),
    "no-indices": ((3, 4), (0, 2)),
    "empty-slices": ((3, 0), (2, 1)),
}
#: The shapes of the data and of the indices, and the axis.
_ELEMENTS: dict[str, tuple[Shape, Shape, int]] = {
    "line": ((3,), (19,), 0),
    "first-axis": ((3, 19), (5, 19), 0),
    "smaller-indices": ((4, 3, 5), (3, 7, 2), -2),
    "last-axis": ((2, 3, 4), (2, 3, 9), 2),
    "no-indices": ((3, 4), (0, 4), 0),
}


def cases() -> Iterator[LayerCase]:
    yield from _gathers()
    yield from _scatters()
    yield from _refusals()


def _indices(shape: Shape, kind: str = "int32") -> Operand:
    return random(shape, kind, (-3, 2))


def _places(layer: Any, indices: Array) -> Iterator[tuple[Shape, Shape]]:
    """Each position among the picked values, and the position in the data that it stands for."""
    if hasattr(layer, "axis"):
        axis = layer.axis % indices.ndim
        for at in np.ndindex(indices.shape):
            yield at, (*at[:axis], int(indices[at]), *at[axis + 1 :])
    else:
        for at in np.ndindex(indices.shape[:-1]):
            yield at, (*at[: getattr(layer, "batch_dims", 0)], *indices[at])


def _gather(name: str, layer: Any, data: Operand, indices: Operand, shape: Shape) -> LayerCase:
    def expected(data: Array, indices: Array) -> Array:
        return np.reshape([data[place] for _, place in _places(layer, indices)], shape)

    return LayerCase(name, layer, [data, indices], expected, exact=True)


def _scatter(name: str, layer: Any, *inputs: Operand) -> LayerCase:
    def expected(data: Array, indices: Array, updates: Array) -> Array:
        result = data.copy()
        for at, place in _places(layer, indices):
            result[place] = _COMBINE[layer.function](result[place], updates[at])
        return result

    exact = layer.function in ("update", "max", "min")
    return LayerCase(f"{layer.function}-{name}", layer, inputs, expected, exact=exact, magnitude=3)


def _sliced(data: Shape, indices: Shape) -> Shape:
    return (*indices[:-1], *data[indices[-1] :])


def _gathers() -> Iterator[LayerCase]:
    nd, elements = layers.GatherNdDescriptor, layers.GatherElementsDescriptor
    for kind in ALL_TYPES:
        for name, (data, picks) in _SLICES.items():
            yield _gather(name, nd(), random(data, kind), _indices(picks), _sliced(data, picks))
        for name, (data, picks, axis) in _ELEMENTS.items():
            yield _gather(name, elements(axis), random(data, kind), _indices(picks), picks)
    indices = _indices((2, 3, 6, 2), "int64")
    yield _gather("batched", nd(2), random((2, 3, 4, 3, 5)), indices, (2, 3, 6, 5))


def _scatters() -> Iterator[LayerCase]:
    nd, elements = layers.ScatterNdDescriptor, layers.ScatterElementsDescriptor
    for function in _COMBINE:
        for name, (data, picks) in _SLICES.items():
            updates = random(_sliced(data, picks))
            yield _scatter(name, nd(function), random(data), _indices(picks), updates)
        for name, (data, picks, axis) in _ELEMENTS.items():
            layer = elements(axis, function)
            yield _scatter(name, layer, random(data), _indices(picks), random(picks))
    kinds: tuple[TypeLike, ...] = ("bool", "int32", "int64", "float16", QUINT8)
    for function, kind in (*itertools.product(("update", "add"), kinds), ("sub", "uint8")):
        inputs = random((19, 5), kind), _indices((9, 1), "int64"), random((9, 5), kind)
        yield _scatter("types", nd(function), *inputs)
    for function in ("max", "min"):
        old, new = literal([np.nan, 1, 2], "float32"), literal([0, np.nan, 5], "float32")
        yield _scatter("nan", elements(0, function), old, literal([0, 1, 1], "int32"), new)


def _refusals() -> Iterator[LayerCase]:
    gather, scatter = layers.GatherNdDescriptor, layers.ScatterNdDescriptor
    data, one, refusal = random((4, 3)), random((1,)), partial(Refusal, "range", InputError)
    # Most of these have a valid flat position, so each coordinate must be checked by itself.
    for place in ((0, 3), (2, -4), (4, -3), (-5, 0), (2**32, 0)):
        name, indices = "index-{}-{}-out-of-range".format(*place), literal([place], "int64")
        yield LayerCase(name, gather(), [data, indices], refusal((1,)))
        yield LayerCase(name, scatter(), [data, indices, one], refusal())
    pick, put = layers.GatherElementsDescriptor(1), layers.ScatterElementsDescriptor(1)
    for index in (4, -5):
        name, indices = f"index-{index}-out-of-range", literal([[index]], "int32")
        yield LayerCase(name, pick, [data, indices], refusal((1, 1)))
        yield LayerCase(name, put, [data, indices, random((1, 1))], refusal())
        yield LayerCase(name, scatter(), [data, indices, random((1, 3))], refusal())
    yield invalid("indices are integers", gather(), data, (2, 1))
    yield invalid("more coordinates", gather(), data, _indices((2, 3)))
    yield invalid("do not share", gather(1), data, _indices((2, 1)))
    yield invalid("is empty", gather(), (0, 3), _indices((2, 1)))
    yield invalid("does not fit", pick, data, _indices((5, 1)))
    yield invalid("must have shape", scatter(), data, _indices((2, 1)), (2, 4))
    yield invalid("differ in type", put, data, _indices((2, 1)), _indices((2, 1)))
    flags = random((1,), "bool")
    yield invalid("subtracted", scatter("sub"), flags, _indices((1, 1)), flags)
