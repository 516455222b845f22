"""Layers that repeat, reverse, cut and stack."""

import operator
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from armpy import Descriptor, Quantization, layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import (
    ALL_TYPES,
    ElementType,
    random,
)
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    for family in (_at_every_rank, _repetitions, _splits_and_stacks, _strided_slices, _per_axis):
        yield from family()


def _stacked(*parts: Array, axis: int) -> Array:
    return np.stack(parts, axis)


def _split(x: Array, cuts: list[int], axis: int) -> tuple[Array, ...]:
    return tuple(np.split(x, cuts, axis))


def _at_every_rank() -> Iterator[LayerCase]:
    for name, shape in SHAPES.items():
        x, rank, case = random(shape), len(shape), partial(LayerCase, name, exact=True)
        counts = (2, 1, 1, 2, 1, 1, 3, 2)[:rank]
        tiled = partial(np.tile, reps=counts)
        yield case(layers.TileDescriptor(counts), [x], tiled)
        yield case(layers.BroadcastDescriptor(tuple(map(operator.mul, shape, counts))), [x], tiled)
        yield case(layers.ReverseDescriptor(), [x], np.flip)
        yield case(layers.StridedSliceDescriptor((), ()), [x], np.asarray)
        if rank < 8:
            yield case(layers.StackDescriptor(-1), [x, x], partial(_stacked, axis=-1))
        if rank:
            yield case(layers.RepeatDescriptor(2), [x], partial(np.repeat, repeats=2, axis=0))
            split = layers.SplitDescriptor((1, shape[-1] - 1), -1)
            yield case(split, [x], partial(_split, cuts=[1], axis=-1), ["float32"] * 2)


def _repetitions() -> Iterator[LayerCase]:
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


def _splits_and_stacks() -> Iterator[LayerCase]:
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


def _strided_slices() -> Iterator[LayerCase]:
    piece = layers.StridedSliceDescriptor
    masked = partial(piece, (1, 2, -3), (3, 5, -1))
    for name, layer, key in (
        ("plain", masked(), np.s_[1:3, 2:5, -3:-1]),
        ("clamped", piece((-9, 9), (9, -9), (2, -2)), np.s_[::2, ::-2]),
        ("begin-mask", masked(begin_mask=0b101), np.s_[:3, 2:5, :-1]),
        ("end-mask", masked((1, -1, 1), end_mask=0b110), np.s_[1:3, 2::-1, -3:]),
        ("ellipsis-mask", piece((0, 2), (0, 9), ellipsis_mask=1), np.s_[..., 2:9]),
        ("new-axis-mask", masked(new_axis_mask=0b010), np.s_[1:3, None, -3:-1]),
        ("shrink-mask", masked(shrink_axis_mask=0b101), np.s_[1, 2:5, -3]),
        ("scalar", masked(shrink_axis_mask=0b111), np.s_[1, 2, -3]),
        ("all-masks", masked(None, 1, 1, 0b010, 0b011, 0b111), np.s_[None, ..., -3]),
        ("ends-before-it-begins", piece((3,), (1,)), np.s_[3:1]),
    ):
        yield from of_every_type(name, layer, [(4, 6, 21)], operator.itemgetter(key))
    yield invalid("differ in length", partial(piece, (0,), (1, 1)), (4,))
    yield invalid("step cannot be zero", piece((0,), (1,), (0,)), (4,))
    yield invalid("single ellipsis", masked(ellipsis_mask=0b011), (4, 4, 4))
    yield invalid("out of bounds", piece((4,), (5,), shrink_axis_mask=1), (4,))


def _per_axis() -> Iterator[LayerCase]:
    def along(axis: int, kept: slice = np.s_[:]) -> ElementType:
        return ElementType("int8", Quantization((0.03, 0.05, 0.04)[kept], (5, -9, 0)[kept], axis))

    x, case = random((4, 3), along(1)), partial(LayerCase, "per-axis", exact=True)
    yield case(layers.ReverseDescriptor(), [x], np.flip, along(1, np.s_[::-1]))
    yield case(layers.TileDescriptor((2, 1)), [x], lambda x: np.tile(x, (2, 1)))
    yield case(layers.BroadcastDescriptor((2, 4, 3)), [x], lambda x: np.stack([x, x]), along(2))
    yield case(layers.StackDescriptor(), [x, x], partial(_stacked, axis=0), along(2))
    yield case(
        layers.StridedSliceDescriptor((1,), (2,), shrink_axis_mask=1), [x], lambda x: x[1], along(0)
    )
    yield invalid("quantised along", layers.RepeatDescriptor(2, 1), x)
    yield invalid("quantised along", layers.ChannelShuffleDescriptor(3), x)
