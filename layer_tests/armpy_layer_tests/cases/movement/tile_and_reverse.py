"""Broadcast, Tile, Repeat and Reverse."""

import operator
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from armpy import Descriptor, layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    yield from _at_every_rank()
    yield from _of_every_type()


def _at_every_rank() -> Iterator[LayerCase]:
    for name, shape in SHAPES.items():
        x, rank, case = random(shape), len(shape), partial(LayerCase, name, exact=True)
        counts = (2, 1, 1, 2, 1, 1, 3, 2)[:rank]
        tiled = partial(np.tile, reps=counts)
        yield case(layers.TileDescriptor(counts), [x], tiled)
        yield case(layers.BroadcastDescriptor(tuple(map(operator.mul, shape, counts))), [x], tiled)
        yield case(layers.ReverseDescriptor(), [x], np.flip)
        if rank:
            yield case(layers.RepeatDescriptor(2), [x], partial(np.repeat, repeats=2, axis=0))


def _of_every_type() -> Iterator[LayerCase]:
    broadcast, tile, repeat = (
        layers.BroadcastDescriptor,
        layers.TileDescriptor,
        layers.RepeatDescriptor,
    )
    scenarios: list[tuple[str, Descriptor, Callable[[Array], Array]]] = [
        ("new-axis", broadcast((3, 2, 19), (1,)), lambda x: np.stack([x, x], 1)),
        ("leading-axis", broadcast((2, 6, 19)), lambda x: np.tile(x, (2, 2, 1))),
        ("both-axes", tile((2, 3)), lambda x: np.tile(x, (2, 3))),
        ("no-copies", tile((0, 2)), lambda x: np.tile(x, (0, 2))),
        ("rows", repeat(3), lambda x: np.repeat(x, 3, 0)),
        ("columns", repeat(2, -1), lambda x: np.repeat(x, 2, 1)),
        ("rows", layers.ReverseDescriptor((0,)), np.flipud),
        ("columns", layers.ReverseDescriptor((-1,)), np.fliplr),
    ]
    for name, layer, expected in scenarios:
        yield from of_every_type(name, layer, [(3, 19)], expected)
    yield invalid("is negative", partial(broadcast, (-1,)), (1,))
    yield invalid("not a multiple", broadcast((3,)), (0,))
    yield invalid("is negative", partial(tile, (-1,)), (2,))
    yield invalid("do not fit", tile((2,)), (2, 2))
    yield invalid("is negative", partial(repeat, -1), (2,))
    yield invalid("out of range", repeat(2), ())
    yield invalid("listed twice", layers.ReverseDescriptor((0, -2)), (2, 2))
