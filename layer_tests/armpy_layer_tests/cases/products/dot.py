"""Dot."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy.layers import DotDescriptor
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import invalid


def cases() -> Iterator[LayerCase]:
    for name, layer, other, formula in (
        ("all", DotDescriptor(), (3, 4, 5), partial(np.einsum, "ijk,ijk")),
        ("broadcast", DotDescriptor((-1,)), (5,), partial(np.einsum, "ijk,k")),
        ("all-pairs", DotDescriptor((0, 2), True), (3, 7, 5), partial(np.einsum, "ipk,iqk")),
    ):
        yield LayerCase(name, layer, [random((3, 4, 5)), random(other)], formula, magnitude=3)
    yield invalid("do not pair up", DotDescriptor((1,), True), (2, 3), (2, 4))
