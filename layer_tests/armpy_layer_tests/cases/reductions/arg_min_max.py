"""ArgMinMax and IsMax."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.cases.reductions.operands import KINDS, LINES, TIES_AND_NANS
from armpy_layer_tests.operands import literal, random
from armpy_layer_tests.scenarios import invalid


def _extreme(layer: Any, x: Array) -> Array:
    axes = sorted(axis % x.ndim for axis in (range(x.ndim) if layer.axes is None else layer.axes))
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    lines = np.moveaxis(x, axes, range(len(kept), x.ndim)).reshape(*kept, count)
    lines = abs(lines.astype(np.float64)) if layer.function == "absolute_max" else lines
    find = np.argmin if layer.function == "min" else np.argmax
    found = count - 1 - find(lines[..., ::-1], -1) if layer.select_last else find(lines, -1)
    return np.expand_dims(found, axes) if layer.keep_dims else np.asarray(found)


def cases() -> Iterator[LayerCase]:
    def case(name: str, x: Any, *fields: Any, **options: Any) -> LayerCase:
        layer = layers.ArgMinMaxDescriptor(*fields, **options)
        name = f"{layer.function}-{name}"
        return LayerCase(name, layer, [x], partial(_extreme, layer), str(layer.output_type))

    for (name, (shape, axis)), function in itertools.product(LINES.items(), ("min", "max")):
        yield case(name, random(shape), function, axis)
    for kind in (*KINDS[1:], "bool"):
        yield case("types", random((3, 67), kind), "max")
    for function, last in itertools.product(layers.ArgMinMaxFunction, (False, True)):
        yield case(
            f"ties-and-nan-{'last' if last else 'first'}", TIES_AND_NANS, function, select_last=last
        )
    yield case("all-axes", random((3, 4, 19)), "absolute_max", None)
    yield case("scalar", random(()), "max", None)
    yield case("kept-axes", random((3, 4, 19)), "max", (2, 0), True, output_type="int64")
    yield case("lowest-integer", literal([[127, -128, 5], [1, -2, 2]], "int8"), "absolute_max")
    yield invalid("is empty along", layers.ArgMinMaxDescriptor(), (2, 0))
    yield invalid("out of range", layers.ArgMinMaxDescriptor(axes=2), (2, 3))
    yield invalid("int32 or int64", partial(layers.ArgMinMaxDescriptor, output_type="int8"), (2,))
    x = literal([[1, 5, 5], [7, math.nan, math.nan], [2, 2, 2]], "float32")
    yield LayerCase(
        "rows", layers.IsMaxDescriptor((1,)), [x], [[0, 1, 0], [0, 1, 0], [1, 0, 0]], "bool"
    )
    yield LayerCase("all", layers.IsMaxDescriptor(), [x], [[0, 0, 0], [0, 1, 0], [0, 0, 0]], "bool")
