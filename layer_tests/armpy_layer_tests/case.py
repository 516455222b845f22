"""A layer test as data."""

from __future__ import annotations

import functools
import itertools
import zlib
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from armpy import ArmpyError, Descriptor, InvalidLayerError, TensorInfo
from armpy.tensor import Array, Shape
from armpy_layer_tests.operands import ElementType, Operand, TypeLike, literal


@attrs.frozen
class Refusal:
    """Expects an error whose message contains `words`, for an output of `shape`.

    Without a shape, the output has the first input's.
    """

    words: str
    error: type[ArmpyError] = InvalidLayerError
    shape: Shape | None = None


@attrs.frozen
class CaseArrays:
    """A case's stored values. A refusal has outputs to describe, but expects nothing of them."""

    inputs: list[Array]
    outputs: list[TensorInfo]
    expected: list[Array]


def _to_operands(inputs: Iterable[Any]) -> tuple[Operand, ...]:
    return tuple(each if isinstance(each, Operand) else literal(each) for each in inputs)


def _to_types(types: TypeLike | Iterable[TypeLike]) -> tuple[ElementType, ...]:
    return tuple(map(ElementType.of, [types] if isinstance(types, ElementType | str) else types))


@attrs.frozen(eq=False)
class LayerCase:
    """One layer, its inputs, and what must come of them.

    `descriptor` is a `functools.partial` of its class where constructing it is meant to fail.
    `inputs` are operands or arrays. `expected` is a Refusal, the output's real values (a tuple for
    several outputs), or a function that computes them from the inputs' real values.
    """

    scenario: str
    descriptor: Descriptor | functools.partial[Any]
    inputs: tuple[Operand, ...] = attrs.field(converter=_to_operands)
    expected: Any
    #: One type for each output; by default there is one output, of the first input's type.
    output_types: tuple[ElementType, ...] = attrs.field(default=(), converter=_to_types)
    #: The input whose handle is also the first output's.
    in_place: int | None = attrs.field(default=None, kw_only=True)
    #: Allow no error at all, as for layers that only move or select values.
    exact: bool = attrs.field(default=False, kw_only=True)
    #: An absolute tolerance that replaces the type's relative one, where a data set states it.
    tolerance: float | None = attrs.field(default=None, kw_only=True)
    #: The size of the terms that may cancel in a result. Their rounding errors are allowed for.
    magnitude: float = attrs.field(default=0.1, kw_only=True)

    def __repr__(self) -> str:
        return f"<LayerCase {self.name}>"

    @property
    def layer(self) -> str:
        if isinstance(self.descriptor, Descriptor):
            return self.descriptor.kind
        return self.descriptor.func.__name__.removesuffix("Descriptor")

    @property
    def name(self) -> str:
        """Layer, scenario and types, such as "Softmax/last-axis/float16". It seeds the inputs."""
        types = (*(ElementType.of(each.info) for each in self.inputs), *self.output_types)
        labels = (label for label, _ in itertools.groupby(map(str, types)))
        return f"{self.layer}/{self.scenario}/{'-'.join(labels)}"

    def make_descriptor(self) -> Descriptor:
        return self.descriptor if isinstance(self.descriptor, Descriptor) else self.descriptor()

    def make_inputs(self) -> list[Array]:
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [operand.make(rng) for operand in self.inputs]

    def make_arrays(self) -> CaseArrays:
        inputs = self.make_inputs()
        input_types = [ElementType.of(operand.info) for operand in self.inputs]
        types = self.output_types or input_types[:1]
        results = self.expected
        if isinstance(results, Refusal):
            shape = self.inputs[0].info.shape if results.shape is None else results.shape
            return CaseArrays(inputs, [each.info(shape) for each in types], [])
        if callable(results):
            with np.errstate(all="ignore"):
                results = results(*map(ElementType.decode, input_types, inputs))
        results = results if isinstance(results, tuple) else (results,)
        expected = [each.encode(values) for each, values in zip(types, results, strict=True)]
        outputs = [each.info(values.shape) for each, values in zip(types, expected, strict=True)]
        return CaseArrays(inputs, outputs, expected)
