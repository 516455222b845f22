"""Pad."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import layers
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QINT8, literal, random
from armpy_layer_tests.scenarios import invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    pad = layers.PadDescriptor
    widths = ((0, 0), (2, 1), (0, 3))
    mode: Any
    for mode in ("constant", "reflect", "symmetric", "edge", "wrap"):
        expected = partial(np.pad, pad_width=widths, mode=mode)
        yield from of_every_type(mode, pad(widths, mode), [(2, 4, 5)], expected)
    filled = partial(np.pad, pad_width=widths, constant_values=-2)
    for kind in ("float32", "int32", QINT8):
        for name, shape in (("value", (2, 4, 5)), ("empty", (2, 0, 5))):
            yield LayerCase(name, pad(widths, value=-2), [random(shape, kind)], filled, exact=True)
    row = literal([1, 2, 3], "float32")
    yield LayerCase("reflect-twice", pad(((4, 1),), "reflect"), [row], [1, 2, 3, 2, 1, 2, 3, 2])
    yield invalid("is negative", partial(pad, ((-1, 0),)), (3,))
    yield invalid("pairs of padding", pad(((1, 1),)), (3, 3))
    yield invalid("nothing to edge", pad(((1, 1),), "edge"), (0,))
