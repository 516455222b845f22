"""Lets Attention do without the copies that models make of its operands and its result.

| The copy | What takes its place |
|---|---|
| A transpose, also of a cache's new rows | A layout field |
| Keys and values repeated for each head of a group | Fewer key heads |
| The first rows of a cache | `key_count` |
| Queries or keys times a number | `scale` |

Keys and values that are widened from 16-bit floats on the way are still widened, but not copied.
To see through reshapes, a tensor is described by the order in which its *factors* vary in memory.
A reshape changes nothing in that order, a transpose changes it, and a repetition adds a factor.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from armpy import layers
from armpy.layers import AttentionDescriptor, HeadLayout
from armpy.layers.transformer.append import AppendDescriptor
from armpy.layers.transformer.head_layout import heads_first_shape
from armpy.network import Layer, Network, Tensor, Uses, rewrite
from armpy.network.primitives.slice import slice_for_index
from armpy.optimizer.formula_terms import before_conversion, before_scaling, before_widening
from armpy.optimizer.passes.merge_reshapes import merge_reshapes
from armpy.optimizer.repetition import repetition_of
from armpy.sizes import example, same
from armpy.tensor import DataType, Shape

_BATCH, _HEADS, _POSITIONS, _SIZE = _AXES = (0, 1, 2, 3)
#: How many layers back an operand is followed. It keeps planning linear.
_MOST_LAYERS = 16
#: A scale within this factor of 1 cannot overflow where the model's own products did not.
_WIDEST_SCALE = 2.0**30


class _Factor(NamedTuple):
    """One of Attention's four axes, or a part of one.

    `path` starts with that axis. Each time that a reshape cuts a factor in two, it grows by 0 for
    the part that varies slowly, and by 1 for the other.
    """

    path: tuple[int, ...]
    size: int


@attrs.frozen
class _Operand:
    """A tensor that holds an operand's values, and how it holds them."""

    tensor: Tensor
    #: From the slowest to the fastest, without those of size 1.
    factors: list[_Factor]
    #: What its values are multiplied by.
    scale: float = 1.0

    @classmethod
    def of(cls, x: Tensor, layout: HeadLayout | str) -> _Operand:
        axes = zip(heads_first_shape(_AXES, layout), x.shape, strict=True)
        return cls(x, [_Factor((axis,), size) for axis, size in axes if not same(size, 1)])

    def size_of(self, axis: int) -> int:
        return math.prod(each.size for each in self.factors if each.path[0] == axis)

    def has(self, layout: HeadLayout | str) -> bool:
        order = heads_first_shape(_AXES, layout)
        places = [(order.index(each.path[0]), each.path) for each in self.factors]
        return places == sorted(places)

    def reshaped(self, layout: HeadLayout | str) -> Tensor:
        return self.tensor.reshape(*map(self.size_of, heads_first_shape(_AXES, layout)))


def skip_attention_copies(network: Network) -> None:
    if any(isinstance(layer.descriptor, AttentionDescriptor) for layer in network.layers):
        rewrite(network, _read_sources)
        rewrite(network, _write_transposed)
        rewrite(network, _cache_rows_as_they_are)
        rewrite(network, merge_reshapes)


def _read_sources(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    attention = layer.descriptor
    if not isinstance(attention, AttentionDescriptor):
        return None
    query, keys, values, *others = layer.inputs
    if not all(_has_floats(each) for each in (query, keys, values, *layer.outputs)):
        return None
    sizes = attention.sizes([each.info for each in layer.inputs])
    new_query, query_layout = _earliest_query(query, attention.query_layout)
    new_keys, new_values, key_layout = _earliest_keys(keys, values, attention.key_layout)
    if new_query.tensor is query and new_keys.tensor is keys and new_values.tensor is values:
        return None
    attention = attrs.evolve(attention, query_layout=query_layout, key_layout=key_layout)
    if (factor := new_query.scale * new_keys.scale) != 1:
        attention = attrs.evolve(attention, scale=attention.score_scale(sizes.key_size) * factor)
    if not same(new_keys.size_of(_POSITIONS), sizes.capacity):
        attention = attrs.evolve(attention, key_count=sizes.key_count)
    operands = [each.reshaped(key_layout) for each in (new_keys, new_values)]
    if query.dtype is not DataType.FLOAT32 or operands[0].dtype is not operands[1].dtype:
        operands = [each.cast(query.dtype) for each in operands]
    return [new_query.reshaped(query_layout).apply(attention, *operands, *others)]


def _has_floats(x: Tensor) -> bool:
    return x.dtype.is_float and example(x.size) > 0


def _earliest_query(query: Tensor, layout: HeadLayout | str) -> tuple[_Operand, HeadLayout | str]:
    given = _Operand.of(query, layout)
    return next(
        (source, new_layout)
        for source in reversed(list(_sources(given)))
        for new_layout in (layout, *HeadLayout)
        if source.has(new_layout)
        and source.tensor.dtype is query.dtype
        and all(same(source.size_of(axis), given.size_of(axis)) for axis in _AXES)
    )


def _earliest_keys(
    keys: Tensor, values: Tensor, layout: HeadLayout | str
) -> tuple[_Operand, _Operand, HeadLayout | str]:
    """Keys and values share one layout, one number of heads and one capacity."""
    key_sources, value_sources = (list(_sources(_Operand.of(x, layout))) for x in (keys, values))
    return next(
        (key, value, new_layout)
        for key, value in itertools.product(reversed(key_sources), reversed(value_sources))
        if value.scale == 1
        and all(same(key.size_of(axis), value.size_of(axis)) for axis in (_HEADS, _POSITIONS))
        for new_layout in (layout, *HeadLayout)
        if key.has(new_layout) and value.has(new_layout)
    )


def _sources(operand: _Operand) -> Iterator[_Operand]:
    """The operand, and then each tensor that it is copied from."""
    yield operand
    for _ in range(_MOST_LAYERS):
        if view := operand.tensor.made_by(layers.ReshapeDescriptor):
            operand = attrs.evolve(operand, tensor=view.inputs[0])
        elif source := _source(operand):
            yield (operand := source)
        else:
            return


def _source(operand: _Operand) -> _Operand | None:
    y, layer = operand.tensor, operand.tensor.producer
    if layer is None or not layer.inputs:
        return None
    if (narrow := before_widening(y)) is not None:
        return attrs.evolve(operand, tensor=narrow)
    if scaled := before_scaling(y):
        x, scale = scaled[0], operand.scale * scaled[1]
        is_moderate = 1 / _WIDEST_SCALE < abs(scale) < _WIDEST_SCALE
        return (
            _Operand(x, operand.factors, scale) if isinstance(x, Tensor) and is_moderate else None
        )
    x, factors = layer.inputs[0], None
    if repetition := repetition_of(y):
        factors = _without_copies(operand.factors, repetition.sizes, repetition.counts_copies)
    elif isinstance(descriptor := layer.descriptor, layers.TransposeDescriptor):
        back = [descriptor.permutation.index(axis) for axis in range(y.rank)]
        factors = _reordered(operand.factors, y.shape, back)
    elif isinstance(descriptor, layers.SliceDescriptor):
        factors = _with_later_rows(operand.factors, descriptor, x.shape)
    elif isinstance(descriptor, layers.StridedSliceDescriptor):
        piece = slice_for_index(x.shape, descriptor.key)
        factors = _with_later_rows(operand.factors, piece, x.shape)
    return None if factors is None else _Operand(x, factors, operand.scale)


def _reordered(factors: list[_Factor], shape: Shape, order: Sequence[int]) -> list[_Factor] | None:
    """The factors after a tensor of this shape is transposed."""
    axes = _by_axis(factors, shape)
    return None if axes is None else [factor for axis in order for factor in axes[axis]]


def _without_copies(
    factors: list[_Factor], shape: Shape, counts_copies: list[bool]
) -> list[_Factor] | None:
    """The factors before a repetition, if it only gives consecutive heads the same values."""
    if (axes := _by_axis(factors, shape)) is None:
        return None
    kept = [
        each for axis in itertools.compress(axes, (not c for c in counts_copies)) for each in axis
    ]
    copies = [each for axis in itertools.compress(axes, counts_copies) for each in axis]
    slowest = max((each.path for each in kept if each.path[0] == _HEADS), default=())
    is_group = all(each.path[0] == _HEADS and each.path > slowest for each in copies)
    return kept if is_group else None


def _with_later_rows(
    factors: list[_Factor], piece: layers.SliceDescriptor, shape: Shape
) -> list[_Factor] | None:
    """The factors before a slice, if it only takes the first positions."""
    axes, rank = _by_axis(factors, piece.size), len(shape)
    if axes is None or not (same(piece.begin, (0,) * rank) and same(piece.steps, (1,) * rank)):
        return None
    for axis, size in enumerate(shape):
        if not same(piece.size[axis], size):
            if [each.path for each in axes[axis]] != [(_POSITIONS,)]:
                return None
            axes[axis] = [_Factor((_POSITIONS,), size)]
    return [factor for axis in axes for factor in axis]


def _by_axis(factors: list[_Factor], shape: Shape) -> list[list[_Factor]] | None:
    """The factors that make up each axis of a shape, cut in two where an axis ends inside one."""
    pending, axes = factors[::-1], []
    for size in shape:
        axis: list[_Factor] = []
        while not same(size, 1):
            if not pending:
                return None
            factor = pending.pop()
            if not _divides(factor.size, size):
                if not _divides(size, factor.size):
                    return None
                pending.append(_Factor((*factor.path, 1), factor.size // size))
                factor = _Factor((*factor.path, 0), size)
            axis.append(factor)
            size //= factor.size
        axes.append(axis)
    return None if pending else axes


def _divides(divisor: int, size: int) -> bool:
    """Whether it does in every request."""
    return example(size) % example(divisor) == 0 and same(size % divisor, 0)


def _cache_rows_as_they_are(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    """Replace a transpose of a cache's new rows with the other layout for them."""
    update = layer.descriptor
    if not isinstance(update, AppendDescriptor | layers.CacheUpdateDescriptor):
        return None
    past, rows, *starts = layer.inputs
    transpose = rows.made_by(layers.TransposeDescriptor)
    if not transpose or transpose.descriptor != layers.TransposeDescriptor((0, 2, 1, 3)):
        return None
    [other] = set(HeadLayout) - {update.rows_layout}
    return [past.apply(attrs.evolve(update, rows_layout=other), *transpose.inputs, *starts)]


def _write_transposed(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    """Replace a transpose of Attention's result with the other output layout."""
    if not isinstance(layer.descriptor, layers.TransposeDescriptor):
        return None
    [x], [output] = layer.inputs, layer.outputs
    types: list[DataType] = []
    while uses[x] == 1 and not x.made_by(AttentionDescriptor):
        view = x.made_by(layers.ReshapeDescriptor)
        if (source := view.inputs[0] if view else before_conversion(x)) is None:
            return None
        types.append(x.dtype)
        x = source
    maker = uses.sole_producer(x, AttentionDescriptor)
    if maker is None or not _has_floats(x):
        return None
    attention = maker.descriptor
    assert isinstance(attention, AttentionDescriptor)
    factors = _Operand.of(x, attention.output_layout).factors
    moved = _reordered(factors, layer.inputs[0].shape, layer.descriptor.permutation)
    for layout in HeadLayout:
        if moved is not None and _Operand(output, moved).has(layout):
            attention = attrs.evolve(attention, output_layout=layout)
            [result] = layer.network.add_layer(attention, *maker.inputs, name=maker.name)
            for dtype in reversed(types):
                result = result.cast(dtype)
            return [result.reshape(*output.shape)]
    return None
