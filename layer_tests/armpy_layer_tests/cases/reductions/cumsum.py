"""CumSum, against Python's own accumulation."""

import itertools
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.cases.reductions.operands import KINDS, LINES, TIES_AND_NANS
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import invalid


def _accumulated(layer: layers.CumSumDescriptor, x: Array) -> Array:
    combine, start = (operator.add, 0) if layer.operation == "sum" else (operator.mul, 1)
    step = -1 if layer.reverse else 1
    rows = np.moveaxis(x, layer.axis, 0)[::step]
    totals = np.array([*itertools.accumulate(rows, combine, initial=np.full_like(rows[0], start))])
    return np.moveaxis((totals[:-1] if layer.exclusive else totals[1:])[::step], 0, layer.axis)


def cases() -> Iterator[LayerCase]:
    def case(name: str, x: Any, *fields: Any, **options: Any) -> LayerCase:
        layer = layers.CumSumDescriptor(*fields, **options)
        name = f"{layer.operation}-{name}{'-exclusive' * layer.exclusive}"
        name += "-reverse" * layer.reverse
        return LayerCase(name, layer, [x], partial(_accumulated, layer), magnitude=3)

    for (name, (shape, axis)), *flags in itertools.product(LINES.items(), (0, 1), (0, 1)):
        for kind in KINDS:
            yield case(name, random(shape, kind), axis, *flags)
        yield case(name, random(shape, within=(-1.5, 1.5)), axis, *flags, operation="prod")
    yield case("nan", TIES_AND_NANS, 1)
    yield case("wrapping", random((2, 9), "int16"), 1, operation="prod")
    yield case("wrapping", random((9, 5), "int64"))
    yield invalid("not Booleans", layers.CumSumDescriptor(), random((2,), "bool"))
    yield invalid("out of range", layers.CumSumDescriptor(), ())
    yield invalid("sum or prod", partial(layers.CumSumDescriptor, operation="mean"), (2,))
