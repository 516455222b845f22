"""ChannelShuffle."""

import operator
from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import layers
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    shuffle = layers.ChannelShuffleDescriptor
    picks = [0, 3, 1, 4, 2, 5]
    for axis in (1, -1):
        expected = partial(np.take, indices=picks, axis=axis)
        yield from of_every_type(f"axis{axis:+}", shuffle(2, axis), [(2, 6, 3, 6)], expected)
    for name, shape in SHAPES.items():
        x = random((6, *shape[1:]))
        yield LayerCase(name, shuffle(2, 0), [x], operator.itemgetter(picks), exact=True)
    yield invalid("cannot be cut", shuffle(4), (2, 6))
    yield invalid("blocks of 0", shuffle(0), (2, 6))
