"""NonZero, against a list that Python filters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from armpy import layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QUINT8, Operand, literal, random
from armpy_layer_tests.scenarios import SHAPES


def found(x: Array) -> tuple[Any, int]:
    positions = [at for at, value in enumerate(x.ravel().tolist()) if value != 0]
    return positions + [0] * (x.size - len(positions)), len(positions)


def _case(name: str, x: Operand) -> LayerCase:
    return LayerCase(name, layers.NonZeroDescriptor(), [x], found, ["int32"] * 2, exact=True)


def cases() -> Iterator[LayerCase]:
    for name in ("rank0", "rank1", "rank8", "empty"):
        yield _case(name, random(SHAPES[name], "bool"))
    yield _case("long", random((200_003,), "bool"))
    yield _case("none", literal([0] * 130, "bool"))
    yield _case("all", literal([1] * 130, "bool"))
    yield _case("last", literal([0] * 40_000 + [1], "bool"))
    for kind in ("float32", "float16"):
        yield _case("special", literal([0.0, -0.0, np.nan, 0, -np.inf, 1e-3], kind))
    yield _case("beyond-32-bits", literal([0, 2**32, 0, -1], "int64"))
    yield _case("zero-point", random((67,), QUINT8, (-0.1, 0.1)))
