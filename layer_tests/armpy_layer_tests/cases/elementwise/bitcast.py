"""Bitcast."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy.layers import BitcastDescriptor
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import literal, random
from armpy_layer_tests.scenarios import invalid


def cases() -> Iterator[LayerCase]:
    for source, target in (("int32", "uint32"), ("int8", "int64"), ("int32", "int16")):
        expected = partial(np.ndarray.view, dtype=target)
        yield LayerCase(
            "rows", BitcastDescriptor(target), [random((3, 24), source)], expected, target
        )
    one = literal(1, "float32")
    yield LayerCase("rank0", BitcastDescriptor("uint8"), [one], [0, 0, 0x80, 0x3F], "uint8")
    halves = literal([1, -2], "float16")
    yield LayerCase("halves", BitcastDescriptor("uint32"), [halves], [0xC0003C00], "uint32")
    yield invalid("cannot be read as", BitcastDescriptor("int64"), (2, 3))
