"""Slice and StridedSlice."""

import operator
from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import layers
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    yield from _slices()
    yield from _strided_slices()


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
    for name, shape in SHAPES.items():
        yield LayerCase(name, piece((), ()), [random(shape)], np.asarray, exact=True)
    yield invalid("differ in length", partial(piece, (0,), (1, 1)), (4,))
    yield invalid("step cannot be zero", piece((0,), (1,), (0,)), (4,))
    yield invalid("single ellipsis", masked(ellipsis_mask=0b011), (4, 4, 4))
    yield invalid("out of bounds", piece((4,), (5,), shrink_axis_mask=1), (4,))
