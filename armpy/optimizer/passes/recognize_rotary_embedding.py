"""Recognises a rotary embedding in the slices, products and joins that exporters write.

With `a` and `b` for the first and the second members of a head's pairs, there are two forms:

    x * cos + join(-b, a) * sin                      where cos and sin hold each angle twice
    join(a * cos - b * sin, a * sin + b * cos)

The members are either the halves of the head, or its even and its odd elements.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from armpy import layers
from armpy.layers import HeadLayout, RotaryEmbeddingDescriptor
from armpy.layers.transformer.head_layout import heads_first_shape
from armpy.network import Layer, Network, Tensor, Uses, rewrite
from armpy.network.primitives.slice import slice_for_index
from armpy.optimizer.formula_terms import (
    Term,
    before_conversion,
    before_scaling,
    before_widening,
    operands_of,
)
from armpy.optimizer.layer_expressions import expression_of
from armpy.optimizer.repetition import repetition_of
from armpy.sizes import holds_sizes, planned_empty, same

_JOINS = (layers.ConcatDescriptor, layers.StackDescriptor)
_CUTS = (layers.SliceDescriptor, layers.StridedSliceDescriptor, layers.SplitDescriptor)


class _Cut(NamedTuple):
    """Evenly spaced elements of each row of a tensor."""

    source: Tensor
    begin: int
    size: int
    step: int


class _Join(NamedTuple):
    """Two tensors whose elements alternate in runs of this length."""

    first: Tensor
    second: Tensor
    run: int


def recognize_rotary_embedding(network: Network) -> None:
    kinds = [layer.descriptor for layer in network.layers]
    if any(isinstance(each, _CUTS) for each in kinds) and any(isinstance(k, _JOINS) for k in kinds):
        rewrite(network, _Recognition())
        rewrite(network, _include_unturned)


class _Recognition:
    def __init__(self) -> None:
        # A model's layers share their angles, so each table is examined and cut only once.
        self._doubled: dict[tuple[Tensor, int], bool] = {}
        self._tables: dict[tuple[Tensor, int], Tensor] = {}

    def __call__(self, layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
        y = layer.outputs[0]
        if y.rank != 4 or not y.dtype.is_float or holds_sizes(y.shape[3]):
            return None
        if not y.shape[3] or y.shape[3] % 2:
            return None
        result = self._from_sum(y) if expression_of(layer) else _from_join(y)
        return None if result is None else [result]

    def _from_sum(self, y: Tensor) -> Tensor | None:
        for straight, crossed in operands_of(y, "add"):
            for (x, cos), (swapped, sin) in itertools.product(
                _factors(straight), _factors(crossed)
            ):
                join = _join_of(swapped)
                if not join or not same(x.shape, y.shape) or not same(swapped.shape, y.shape):
                    continue
                b = _before_negation(join.first)
                source = None if b is None else _source_of_pairs(join.second, b, join.run)
                if source is not _origin(x) or join.run not in (1, y.shape[3] // 2):
                    continue
                if all(
                    same(table.shape[-1:], y.shape[3:]) and self._is_doubled(table, join.run)
                    for table in (cos, sin)
                ):
                    return _turned(
                        x, self._once(cos, join.run), self._once(sin, join.run), join.run
                    )
        return None

    def _once(self, table: Tensor, run: int) -> Tensor:
        """A table that holds each angle twice, without the second."""
        if (table, run) not in self._tables:
            self._tables[table, run] = table[..., ::2] if run == 1 else table[..., :run]
        return self._tables[table, run]

    def _is_doubled(self, table: Tensor, run: int) -> bool:
        """Whether each row is known to consist of runs of this length that are given twice."""
        pending = [table]
        while pending:
            x = pending[-1]
            if (x, run) not in self._doubled:
                sources = None if x.constant else _sources_of_rows(x)
                if unknown := [each for each in sources or () if (each, run) not in self._doubled]:
                    pending += unknown
                    continue
                self._doubled[x, run] = _doubles(x, run) or (
                    sources is not None and all(self._doubled[each, run] for each in sources)
                )
            pending.pop()
        return self._doubled[table, run]


def _from_join(y: Tensor) -> Tensor | None:
    join, pairs = _join_of(y), y.shape[3] // 2
    if not join or join.run not in (1, pairs):
        return None
    first, second = _before_reshapes(join.first), _before_reshapes(join.second)
    differences = operands_of(first, "sub")
    for (a_cos, b_sin), (a_sin, b_cos) in itertools.product(
        differences, operands_of(second, "add")
    ):
        for (a, cos), (b, sin) in itertools.product(_factors(a_cos), _factors(b_sin)):
            if (
                _is_product(a_sin, a, sin)
                and _is_product(b_cos, b, cos)
                and all(same(each.shape, (*y.shape[:3], pairs)) for each in (a, b, first, second))
                and (source := _source_of_pairs(a, b, join.run)) is not None
            ):
                return _turned(source.cast(y.dtype).reshape(*y.shape), cos, sin, join.run)
    return None


def _turned(x: Tensor, cos: Tensor, sin: Tensor, run: int) -> Tensor | None:
    """The layer, if the angles are the same for all heads, and differ for positions and pairs."""
    shape = (1,) * (4 - cos.rank) + cos.shape
    if not same(cos.shape, sin.shape) or not same(2 * shape[3], x.shape[3]):
        return None
    for layout in HeadLayout:
        batch, heads, positions, pairs = heads_first_shape(shape, layout)
        fits = same((heads, positions), (1, heads_first_shape(x.shape, layout)[2]))
        if fits and not planned_empty(x.shape):
            layer = RotaryEmbeddingDescriptor(interleaved=run != pairs, layout=layout)
            return x.apply(layer, *(each.reshape(batch, positions, pairs) for each in (cos, sin)))
    return None


def _include_unturned(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    """Let the layer also copy the rest of the heads that a model turns only in part."""
    y = layer.outputs[0]
    if not isinstance(layer.descriptor, layers.ConcatDescriptor) or len(layer.inputs) != 2:
        return None
    turned, rest = layer.inputs
    if uses[turned] == 1 and (unrounded := before_conversion(turned)) is not None:
        turned = unrounded
    rotary = uses.sole_producer(turned, RotaryEmbeddingDescriptor)
    if not rotary or len(rotary.outputs) != 1 or layer.descriptor.axis not in (-1, 3):
        return None
    start, end = _cut_of(rotary.inputs[0]), _cut_of(rest)
    if not start or not end or start.source is not end.source or not y.dtype.is_float:
        return None
    width, x = turned.shape[3], start.source
    if not same((*start[1:], *end[1:]), (0, width, 1, width, rest.shape[3], 1)):
        return None
    if not same(x.shape, y.shape):
        return None
    with layer.network.named(rotary.name):
        return [x.cast(turned.dtype).apply(rotary.descriptor, *rotary.inputs[1:]).cast(y.dtype)]


def _factors(term: Term) -> Iterator[tuple[Tensor, Tensor]]:
    for x, factor in operands_of(term, "mul"):
        if isinstance(x, Tensor) and isinstance(factor, Tensor):
            yield x, factor


def _is_product(term: Term, x: Tensor, factor: Tensor) -> bool:
    return any(one is x and other is factor for one, other in _factors(term))


def _before_negation(y: Tensor) -> Tensor | None:
    y = _before_reshapes(y)
    terms = [x for [x] in operands_of(y, "neg")]
    if (scaled := before_scaling(y)) and scaled[1] == -1:
        terms.append(scaled[0])
    return next((x for x in terms if isinstance(x, Tensor)), None)


def _before_reshapes(y: Tensor) -> Tensor:
    while view := y.made_by(layers.ReshapeDescriptor):
        y = view.inputs[0]
    return y


def _origin(y: Tensor) -> Tensor:
    """The first tensor that has the same values in the same order."""
    while (narrow := before_widening(y := _before_reshapes(y))) is not None:
        y = narrow
    return y


def _join_of(y: Tensor) -> _Join | None:
    layer = _before_reshapes(y).made_by(_JOINS)
    if layer is None or len(layer.inputs) != 2:
        return None
    assert isinstance(layer.descriptor, _JOINS)
    first, second = layer.inputs
    run = math.prod(first.shape[layer.descriptor.axis % layer.outputs[0].rank :])
    is_even = same(first.shape, second.shape) and not holds_sizes(run)
    return _Join(first, second, run) if is_even else None


def _cut_of(y: Tensor) -> _Cut | None:
    y = _origin(y)
    if (layer := y.made_by(_CUTS)) is None:
        return None
    cut, [x] = layer.descriptor, layer.inputs
    if isinstance(cut, layers.SplitDescriptor):
        place = next(i for i, each in enumerate(layer.outputs) if each is y)
        is_of_rows = cut.axis in (-1, x.rank - 1)
        return _Cut(x, sum(cut.sizes[:place]), cut.sizes[place], 1) if is_of_rows else None
    if isinstance(cut, layers.StridedSliceDescriptor):
        cut = slice_for_index(x.shape, cut.key)
    assert isinstance(cut, layers.SliceDescriptor)
    if not x.rank or not same(
        (*cut.size[:-1], *cut.steps[:-1]), x.shape[:-1] + (1,) * (x.rank - 1)
    ):
        return None
    return _Cut(x, cut.begin[-1], cut.size[-1], cut.steps[-1])


def _source_of_pairs(a: Tensor, b: Tensor, run: int) -> Tensor | None:
    """The origin of the tensor that consists of `a` and `b`, alternating in runs of this length."""
    first, second = _cut_of(a), _cut_of(b)
    if not first or not second or first.source is not second.source:
        return None
    found = (first.source.shape[-1], *first[1:], *second[1:])
    halves = (2 * run, 0, run, 1, run, run, 1)
    even_and_odd = (2 * first.size, 0, first.size, 2, 1, first.size, 2)
    matches = same(found, halves) or (run == 1 and same(found, even_and_odd))
    return _origin(first.source) if matches else None


def _doubles(table: Tensor, run: int) -> bool:
    """Whether this is the tensor in which runs of this length are first given twice."""
    if table.constant:
        runs = table.value.reshape(-1, 2, run)
        return np.array_equal(runs[:, 0], runs[:, 1])
    if join := _join_of(table):
        return join.run == run and _origin(join.first) is _origin(join.second)
    if repetition := repetition_of(_before_reshapes(table)):
        sizes = repetition.sizes
        return any(
            counts_copies and same((sizes[axis], math.prod(sizes[axis + 1 :])), (2, run))
            for axis, counts_copies in enumerate(repetition.counts_copies)
        )
    return False


def _sources_of_rows(y: Tensor) -> list[Tensor] | None:
    """The tensors whose rows become the rows of `y`, if its layer treats all columns alike."""
    layer = y.producer
    if layer is None or not layer.inputs:
        return None
    descriptor, sources = layer.descriptor, layer.inputs[:1]
    x, last = sources[0], sources[0].rank - 1
    match descriptor:
        case layers.ReshapeDescriptor():
            keeps_rows = True
        case layers.TransposeDescriptor():
            keeps_rows = descriptor.permutation[-1] == last
        case layers.SliceDescriptor():
            keeps_rows = same(descriptor.steps[-1], 1)
        case layers.GatherDescriptor():
            keeps_rows = descriptor.axis not in (-1, last)
        case layers.GatherNdDescriptor():
            keeps_rows = descriptor.batch_dims + layer.inputs[1].shape[-1] < x.rank
        case _:
            expression = expression_of(layer)
            keeps_rows = expression is not None and not expression.uses_index
            sources = [each for each in layer.inputs if not same(each.shape[-1:] or (1,), (1,))]
    is_as_wide = all(same(each.shape[-1:], y.shape[-1:]) for each in sources)
    return sources if keeps_rows and is_as_wide else None
