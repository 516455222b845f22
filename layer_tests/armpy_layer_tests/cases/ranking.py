"""ArgMinMax, TopK and CumSum, against Python's own sorting and accumulation."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QUINT8, TypeLike, literal, random
from armpy_layer_tests.scenarios import SHAPES, invalid

_ODD = literal([[1, np.nan, 3, np.nan, 3], [0.0, -np.inf, -0.0, np.inf, -np.inf]], "float32")
_LINES = {
    "first-axis": ((7, 3, 19), 0),
    "middle-axis": ((3, 21, 19), 1),
    "last-axis": ((3, 67), -1),
    "rank8": (SHAPES["rank8"], -2),
    "empty": ((0, 5), 1),
}
_KINDS: tuple[TypeLike, ...] = ("float32", "float16", "int32", QUINT8)


def cases() -> Iterator[LayerCase]:
    yield from _extremes()
    yield from _top()
    yield from _running()


def _extreme(layer: Any, x: Array) -> Array:
    axes = sorted(axis % x.ndim for axis in (range(x.ndim) if layer.axes is None else layer.axes))
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    lines = np.moveaxis(x, axes, range(len(kept), x.ndim)).reshape(*kept, count)
    lines = abs(lines.astype(np.float64)) if layer.function == "absolute_max" else lines
    find = np.argmin if layer.function == "min" else np.argmax
    found = count - 1 - find(lines[..., ::-1], -1) if layer.select_last else find(lines, -1)
    return np.expand_dims(found, axes) if layer.keep_dims else np.asarray(found)


def _extremes() -> Iterator[LayerCase]:
    def case(name: str, x: Any, *fields: Any, **options: Any) -> LayerCase:
        layer = layers.ArgMinMaxDescriptor(*fields, **options)
        name = f"{layer.function}-{name}"
        return LayerCase(name, layer, [x], partial(_extreme, layer), str(layer.output_type))

    for (name, (shape, axis)), function in itertools.product(_LINES.items(), ("min", "max")):
        yield case(name, random(shape), function, axis)
    for kind in (*_KINDS[1:], "bool"):
        yield case("types", random((3, 67), kind), "max")
    for function, last in itertools.product(layers.ArgMinMaxFunction, (False, True)):
        yield case(f"ties-and-nan-{'last' if last else 'first'}", _ODD, function, select_last=last)
    yield case("all-axes", random((3, 4, 19)), "absolute_max", None)
    yield case("scalar", random(()), "max", None)
    yield case("kept-axes", random((3, 4, 19)), "max", (2, 0), True, output_type="int64")
    yield case("lowest-integer", literal([[127, -128, 5], [1, -2, 2]], "int8"), "absolute_max")
    yield invalid("is empty along", layers.ArgMinMaxDescriptor(), (2, 0))
    yield invalid("out of range", layers.ArgMinMaxDescriptor(axes=2), (2, 3))
    yield invalid("int32 or int64", partial(layers.ArgMinMaxDescriptor, output_type="int8"), (2,))


def _ranked(layer: layers.TopKDescriptor, x: Array) -> tuple[Array, Array]:
    lines = np.moveaxis(x, layer.axis, -1)
    order = np.zeros((*lines.shape[:-1], layer.k), np.int64)
    for at in np.ndindex(lines.shape[:-1]):
        keys = [(1, 0) if math.isnan(value) else (0, value) for value in lines[at].tolist()]
        order[at] = sorted(range(len(keys)), key=keys.__getitem__, reverse=layer.largest)[: layer.k]
    order = np.moveaxis(order, -1, layer.axis)
    return np.take_along_axis(x, order, layer.axis), order


def _top() -> Iterator[LayerCase]:
    def case(name: str, x: Any, *fields: Any, **options: Any) -> LayerCase:
        layer = layers.TopKDescriptor(*fields, **options)
        name = f"{'largest' if layer.largest else 'smallest'}-{name}"
        types = [x.info, str(layer.index_type)]
        return LayerCase(name, layer, [x], partial(_ranked, layer), types, exact=True)

    for largest in (True, False):
        for (name, (shape, axis)), kind in itertools.product(_LINES.items(), _KINDS):
            yield case(name, random(shape, kind), min(shape[axis] - 1, 6), axis, largest)
        for k in (0, 1, 3, 5):
            yield case(f"{k}-of-ties-and-nan", _ODD, k, largest=largest)
        yield case("long-sort", random((100_000,), "int32", (0, 999)), 100_000, 0, largest)
    yield case("long", random((100_000,)), 100, index_type="int64")
    for kind in ("bool", "int64"):
        yield case("types", random((3, 19), kind), 12)
    yield invalid("k must be from 0 to 3", layers.TopKDescriptor(4), (2, 3))
    yield invalid("out of range", layers.TopKDescriptor(1), ())


def _accumulated(layer: layers.CumSumDescriptor, x: Array) -> Array:
    combine, start = (operator.add, 0) if layer.operation == "sum" else (operator.mul, 1)
    step = -1 if layer.reverse else 1
    rows = np.moveaxis(x, layer.axis, 0)[::step]
    totals = np.array([*itertools.accumulate(rows, combine, initial=np.full_like(rows[0], start))])
    return np.moveaxis((totals[:-1] if layer.exclusive else totals[1:])[::step], 0, layer.axis)


def _running() -> Iterator[LayerCase]:
    def case(name: str, x: Any, *fields: Any, **options: Any) -> LayerCase:
        layer = layers.CumSumDescriptor(*fields, **options)
        name = f"{layer.operation}-{name}{'-exclusive' * layer.exclusive}"
        name += "-reverse" * layer.reverse
        return LayerCase(name, layer, [x], partial(_accumulated, layer), magnitude=3)

    for (name, (shape, axis)), *flags in itertools.product(_LINES.items(), (0, 1), (0, 1)):
        for kind in _KINDS:
            yield case(name, random(shape, kind), axis, *flags)
        yield case(name, random(shape, within=(-1.5, 1.5)), axis, *flags, operation="prod")
    yield case("nan", _ODD, 1)
    yield case("wrapping", random((2, 9), "int16"), 1, operation="prod")
    yield case("wrapping", random((9, 5), "int64"))
    yield invalid("not Booleans", layers.CumSumDescriptor(), random((2,), "bool"))
    yield invalid("out of range", layers.CumSumDescriptor(), ())
    yield invalid("sum or prod", partial(layers.CumSumDescriptor, operation="mean"), (2,))
