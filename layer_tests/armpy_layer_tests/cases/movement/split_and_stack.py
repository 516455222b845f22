"""Split and Stack."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import ALL_TYPES, random
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    yield from _of_every_type()
    yield from _at_every_rank()


def _stacked(*parts: Array, axis: int) -> Array:
    return np.stack(parts, axis)


def _split(x: Array, cuts: list[int], axis: int) -> tuple[Array, ...]:
    return tuple(np.split(x, cuts, axis))


def _of_every_type() -> Iterator[LayerCase]:
    split, stack = layers.SplitDescriptor, layers.StackDescriptor
    for axis in (0, 1, -1):
        yield from of_every_type(
            f"axis{axis:+}", stack(axis), [(3, 19)] * 3, partial(_stacked, axis=axis)
        )
        pieces = partial(_split, cuts=[2, 2], axis=axis)
        for kind in ALL_TYPES:
            x = random((7, 7, 7), kind)
            yield LayerCase(
                f"axis{axis:+}", split((2, 0, 5), axis), [x], pieces, [kind] * 3, exact=True
            )
    yield LayerCase("one-piece", split((3,)), [random((3, 2))], np.asarray, exact=True)
    yield invalid("cannot be split", split((3,)), (4,))
    yield invalid("none negative", partial(split, (5, -1)), (4,))
    yield invalid("differ in shape or type", stack(), (2, 3), (3, 2))
    yield invalid("out of range", stack(3), (2, 3))


def _at_every_rank() -> Iterator[LayerCase]:
    for name, shape in SHAPES.items():
        x, rank, case = random(shape), len(shape), partial(LayerCase, name, exact=True)
        if rank < 8:
            yield case(layers.StackDescriptor(-1), [x, x], partial(_stacked, axis=-1))
        if rank:
            split = layers.SplitDescriptor((1, shape[-1] - 1), -1)
            yield case(split, [x], partial(_split, cuts=[1], axis=-1), ["float32"] * 2)
