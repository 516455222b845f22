"""Layers that move values and compute nothing."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import InputError, Quantization, layers
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import ALL_TYPES, QINT8, ElementType, literal, random
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    for family in (_reshapes, _transposes, _slices, _concats, _pads, _gathers):
        yield from family()


def _reshapes() -> Iterator[LayerCase]:
    reshape = layers.ReshapeDescriptor
    yield from of_every_type("fold", reshape((5, -1)), [(2, 5, 3)], lambda x: x.reshape(5, 6))
    for name, shape in SHAPES.items():
        yield LayerCase(name, reshape((-1,)), [random(shape)], np.ravel, exact=True)
    yield invalid("cannot be reshaped", reshape((4, 2)), (2, 3))
    yield invalid("may have one -1", partial(reshape, (-1, -1)), (2, 3))


def _transposes() -> Iterator[LayerCase]:
    transpose = layers.TransposeDescriptor
    shape: Shape
    for name, shape, order in (
        ("matrix", (37, 21), (1, 0)),
        ("to-channels-last", (2, 3, 9, 11), (0, 2, 3, 1)),
        ("to-channels-first", (2, 9, 11, 17), (0, 3, 1, 2)),
        ("heads", (2, 5, 3, 16), (0, 2, 1, 3)),
    ):
        yield from of_every_type(name, transpose(order), [shape], partial(np.transpose, axes=order))
    for name, shape in SHAPES.items():
        reverse = transpose(tuple(reversed(range(len(shape)))))
        yield LayerCase(name, reverse, [random(shape)], np.transpose, exact=True)
    swap = transpose((1, 0))
    yield LayerCase("in-place", swap, [random((19, 19))], np.transpose, in_place=0, exact=True)
    yield invalid("not a permutation", partial(transpose, (0, 0)), (2, 2))
    yield invalid("does not fit shape", swap, (2, 2, 2))


def _slices() -> Iterator[LayerCase]:
    piece = layers.SliceDescriptor
    for name, layer, key in (
        ("block", piece((1, 2, 3), (2, 3, 17)), np.s_[1:3, 2:5, 3:20]),
        ("strided", piece((0, 1, 0), (2, 2, 7), (3, 2, 3)), np.s_[::3, 1:4:2, :19:3]),
        ("backwards", piece((3, 0, 20), (4, 6, 11), (-1, 1, -2)), np.s_[::-1, :, ::-2]),
        ("one-element", piece((3, 5, 20), (1, 1, 1)), np.s_[3:, 5:, 20:]),
        ("empty", piece((0, 2, 0), (4, 0, 21)), np.s_[:, 2:2]),
    ):
        yield from of_every_type(name, layer, [(4, 6, 21)], operator.itemgetter(key))
    yield invalid("does not fit shape", piece((2,), (3,)), (4,))
    yield invalid("a step is zero", partial(piece, (0,), (1,), (0,)), (4,))
    yield invalid("differ in length", partial(piece, (0, 0), (1,)), (4,))


def _joined(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


def _concats() -> Iterator[LayerCase]:
    concat = layers.ConcatDescriptor
    scenarios: list[tuple[str, int, list[Shape]]] = [
        ("first-axis", 0, [(2, 5), (3, 5)]),
        ("middle-axis", 1, [(2, 1, 7), (2, 4, 7), (2, 2, 7)]),
        ("last-axis", -1, [(2, 3, 17), (2, 3, 1)]),
        ("one-input", 0, [(3, 2)]),
        ("an-empty-input", 1, [(2, 0), (2, 3), (2, 0)]),
        ("many-inputs", 1, [(2, size) for size in range(1, 13)]),
        ("rank8", 4, [SHAPES["rank8"]] * 2),
    ]
    for name, axis, shapes in scenarios:
        yield from of_every_type(name, concat(axis), shapes, partial(_joined, axis=axis))
    coarse = ElementType("int8", Quantization(0.06, 11))
    inputs = [random((2, 9), QINT8), random((3, 9), coarse)]
    yield LayerCase("requantises", concat(0), inputs, partial(_joined, axis=0))
    yield invalid("differ in more than axis", concat(0), (2, 3), (2, 4))
    yield invalid("differ in type", concat(0), (2,), random((2,), "int32"))
    yield invalid("out of range", concat(2), (2, 3), (2, 3))


def _pads() -> Iterator[LayerCase]:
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


def _gathers() -> Iterator[LayerCase]:
    gather = layers.GatherDescriptor
    for name, axis, shape in (
        ("rows", 0, (2, 4)),
        ("scalar-index", 1, ()),
        ("last-axis", -1, (9,)),
        ("no-indices", 1, (0,)),
    ):
        for kind in ALL_TYPES:
            inputs = [random((5, 5, 5), kind), random(shape, "int32", (-5, 4))]
            yield LayerCase(name, gather(axis), inputs, partial(np.take, axis=axis), exact=True)
    for kind in ("int64", "uint8"):
        inputs = [random((3, 6, 17)), random((3, 4), kind, (0, 5))]
        yield LayerCase("batched", gather(1, batch_dims=1), inputs, _gathered_by_batch, exact=True)
    refusal = Refusal("range", InputError, shape=(2, 3))
    for name, index, kind in (
        ("above", 4, "int32"),
        ("below", -5, "int32"),
        ("far", 2**32, "int64"),
    ):
        inputs = [random((4, 3)), literal([0, index], kind)]
        yield LayerCase(f"index-{name}-range", gather(), inputs, refusal)
    yield invalid("indices are integers", gather(), (4,), (4,))
    yield invalid("do not share", gather(1, batch_dims=1), (2, 3), random((3, 1), "int32"))


def _gathered_by_batch(data: Array, indices: Array) -> Array:
    return np.array([rows[picks] for rows, picks in zip(data, indices, strict=True)])
