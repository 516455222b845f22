"""Shapes and layouts in which to repeat a case, and a short way to write a refusal."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from armpy import Descriptor
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import ALL_TYPES, Operand, random

#: Ranks 0 to 8, in sizes that no vector width divides, and an empty tensor.
SHAPES: dict[str, Shape] = {
    "rank0": (),
    "rank1": (67,),
    **{f"rank{rank}": (2, 1, 3, 2, 1, 2, 3, 19)[-rank:] for rank in range(2, 9)},
    "empty": (2, 0, 3),
}
BROADCASTS: dict[str, tuple[Shape, Shape]] = {
    "scalar-right": ((3, 19), ()),
    "scalar-left": ((), (3, 19)),
    "row": ((2, 5, 17), (17,)),
    "column": ((2, 5, 17), (5, 1)),
    "outer": ((7, 1), (1, 33)),
    "interleaved": ((2, 1, 3, 1, 2, 1, 2, 1), (1, 2, 1, 2, 1, 3, 1, 2)),
    "empty-broadcast": ((0, 1), (1, 3)),
}


def invalid(
    words: str, layer: Descriptor | functools.partial[Any], *inputs: Operand | Shape
) -> LayerCase:
    """A layer that must be refused with these words. A shape stands for a float32 input."""
    operands = [each if isinstance(each, Operand) else random(each) for each in inputs]
    scenario = "-".join(["invalid", *re.findall(r"\w+", words)])
    return LayerCase(scenario, layer, operands, Refusal(words))


def of_every_type(
    scenario: str, layer: Descriptor, shapes: list[Shape], expected: Callable[..., Array]
) -> Iterator[LayerCase]:
    """Cases of a layer that only moves values."""
    for kind in ALL_TYPES:
        inputs = [random(shape, kind) for shape in shapes]
        yield LayerCase(scenario, layer, inputs, expected, exact=True)


def in_both_layouts(case: LayerCase, images: Sequence[int] = (0,)) -> Iterator[LayerCase]:
    """A channels-last case, and its twin in which the inputs at `images` have channels first."""

    def expected(*inputs: Array) -> Array:
        last = (np.moveaxis(x, 1, -1) if i in images else x for i, x in enumerate(inputs))
        return np.moveaxis(case.expected(*last), -1, 1)

    descriptor: Any = case.descriptor
    yield attrs.evolve(case, scenario=f"{case.scenario}-nhwc")
    yield attrs.evolve(
        case,
        scenario=f"{case.scenario}-nchw",
        descriptor=attrs.evolve(descriptor, data_layout="nchw"),
        inputs=[_channels_first(x) if i in images else x for i, x in enumerate(case.inputs)],
        expected=expected,
    )


def _channels_first(operand: Operand) -> Operand:
    batch, *image, channels = operand.info.shape
    info = attrs.evolve(operand.info, shape=(batch, channels, *image))
    return Operand(info, lambda rng: np.moveaxis(operand.make(rng), -1, 1))
