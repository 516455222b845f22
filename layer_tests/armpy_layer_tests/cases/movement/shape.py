"""Shape, Rank and Sizes."""

from collections.abc import Iterator
from functools import partial

from armpy import layers
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import ALL_TYPES, FLOATS, INTEGERS, random
from armpy_layer_tests.scenarios import SHAPES, invalid


def cases() -> Iterator[LayerCase]:
    for kind in ALL_TYPES:
        yield LayerCase("matrix", layers.ShapeDescriptor(), [random((2, 3), kind)], [2, 3], "int32")
        yield LayerCase("matrix", layers.RankDescriptor(), [random((2, 3), kind)], 2, "int32")
    for name, shape in SHAPES.items():
        case = partial(LayerCase, name, exact=True)
        yield case(layers.ShapeDescriptor("int64"), [random(shape)], list(shape), "int64")
        yield case(layers.RankDescriptor(), [random(shape)], len(shape), "int32")
    yield LayerCase("vector", layers.SizesDescriptor((2, -3)), [], [2, -3], "int64")
    for dtype in ("bool", *INTEGERS, *FLOATS):
        yield LayerCase(
            "matrix", layers.SizesDescriptor((1, 0), (2, 1), dtype), [], [[1], [0]], dtype
        )
    yield invalid("do not fill", partial(layers.SizesDescriptor, (1, 2), (3,)))
    yield invalid("int32 or int64", partial(layers.ShapeDescriptor, "float32"), (2,))
    yield invalid("takes 1 inputs", layers.RankDescriptor(), (2,), (2,))
