"""Tensors that are quantised per axis, whose scales must follow that axis through a layer."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import Quantization, layers
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.formulas import convolve
from armpy_layer_tests.operands import QINT8, ElementType, literal, random
from armpy_layer_tests.scenarios import invalid

_SCALES, _ZERO_POINTS = (0.03, 0.05, 0.04), (5, -9, 0)


def _along(axis: int, kept: slice = np.s_[:]) -> ElementType:
    return ElementType("int8", Quantization(_SCALES[kept], _ZERO_POINTS[kept], axis))


def cases() -> Iterator[LayerCase]:
    for axis in (1, -1):
        yield from _moves(axis)
    yield from _rearrangements()
    yield from _computations()


def _moves(axis: int) -> Iterator[LayerCase]:
    x = random((4, 3), _along(axis))
    case = partial(LayerCase, f"per-axis{axis:+}", exact=True)
    yield case(layers.TransposeDescriptor((1, 0)), [x], np.transpose, _along(0))
    yield case(layers.ReshapeDescriptor((2, 2, 3)), [x], lambda x: x.reshape(2, 2, 3), _along(2))
    backwards = layers.SliceDescriptor((0, 2), (4, 2), (1, -2))
    yield case(backwards, [x], lambda x: x[:, ::-2], _along(1, np.s_[::-2]))
    yield case(layers.ConcatDescriptor(0), [x, x], lambda *parts: np.vstack(parts))
    widths = ((1, 2), (0, 0))
    yield case(layers.PadDescriptor(widths), [x], partial(np.pad, pad_width=widths))
    yield case(layers.GatherDescriptor(), [x, random((5,), "int32", (0, 3))], lambda x, i: x[i])


def _computations() -> Iterator[LayerCase]:
    case = partial(LayerCase, "per-axis")
    x, image = random((4, 3), _along(1)), random((2, 3, 4, 5), _along(1))
    yield case(layers.CastDescriptor("float32"), [x], np.asarray, "float32")
    yield case(layers.ElementwiseBinaryDescriptor("sub"), [x, x], np.subtract, QINT8)
    yield case(layers.ReduceDescriptor("max", (0,), True), [x], lambda x: x.max(0, keepdims=True))
    for algorithm, fold in (("max", np.max), ("average", np.mean)):
        pooling = layers.Pooling2dDescriptor(algorithm, (4, 5), data_layout="nchw")
        expected = partial(fold, axis=(2, 3), keepdims=True)
        yield LayerCase(f"{algorithm}-per-axis", pooling, [image], expected)
    # The larger stored value is the smaller real one.
    row = literal([[[[20], [10], [0]]]], _along(2))
    pooling = layers.Pooling2dDescriptor("max", (1, 2), padding=((0, 0), (0, 1)))
    yield LayerCase("max-across-scales", pooling, [row], [[[[0.95], [0.95], [0]]]])
    inputs = [random((5, 37), QINT8), random((3, 37), _along(0), (-0.2, 0.2)).as_constant()]
    yield case(layers.FullyConnectedDescriptor(True), inputs, lambda x, weights: x @ weights.T)
    depthwise = layers.DepthwiseConvolution2dDescriptor()
    inputs = [random((1, 5, 6, 3), QINT8), random((1, 3, 2, 3), _along(3), (-1, 1)).as_constant()]
    yield case(depthwise, inputs, lambda x, w: convolve(depthwise, x, w.transpose(3, 1, 2, 0)))
    yield invalid("breaks up the axis", layers.ReshapeDescriptor((12,)), x)
    yield invalid("only the weights", layers.BatchMatMulDescriptor(), x, random((3, 2), QINT8))


def _rearrangements() -> Iterator[LayerCase]:
    x, case = random((4, 3), _along(1)), partial(LayerCase, "per-axis", exact=True)
    yield case(layers.ReverseDescriptor(), [x], np.flip, _along(1, np.s_[::-1]))
    yield case(layers.TileDescriptor((2, 1)), [x], lambda x: np.tile(x, (2, 1)))
    yield case(layers.BroadcastDescriptor((2, 4, 3)), [x], lambda x: np.stack([x, x]), _along(2))
    yield case(layers.StackDescriptor(), [x, x], lambda *parts: np.stack(parts), _along(2))
    yield case(
        layers.StridedSliceDescriptor((1,), (2,), shrink_axis_mask=1),
        [x],
        lambda x: x[1],
        _along(0),
    )
    yield invalid("quantised along", layers.RepeatDescriptor(2, 1), x)
    yield invalid("quantised along", layers.ChannelShuffleDescriptor(3), x)
