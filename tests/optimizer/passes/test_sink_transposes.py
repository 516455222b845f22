"""A transpose passes through a layer that moves values, and cancels with its inverse."""

import numpy as np
import pytest

from armpy import Network, Quantization, TensorInfo, layers
from armpy.backend.single_layer import fold_layer
from armpy.optimizer.passes.sink_transposes import sink_transposes
from support.graphs import noise, simplified
from support.image_layers import IMAGE, RELU, convolve, normalise, pad

X = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)


@pytest.mark.parametrize(
    ("layer", "inputs", "back", "expected"),
    [
        (layers.ReverseDescriptor((1,)), 1, LAST, [X[..., ::-1]]),
        (layers.TileDescriptor((1, 2, 3, 1)), 1, LAST, [np.tile(X, (1, 3, 1, 2))]),
        (layers.RepeatDescriptor(2, -1), 1, LAST, [np.repeat(X, 2, 2)]),
        (layers.SplitDescriptor((2, 3), 1), 1, LAST, [X[..., :2], X[..., 2:]]),
        (layers.StackDescriptor(1), 2, (0, 1, 3, 4, 2), [np.stack([X, X], 1)]),
        (layers.StridedSliceDescriptor((0, 1), (2, 4)), 1, LAST, [X[..., 1:4]]),
        (layers.StridedSliceDescriptor((1,), (2,), shrink_axis_mask=1), 1, (1, 2, 0), [X[1]]),
        (layers.ArgMinMaxDescriptor("max", 1), 1, (0, 1, 2), [np.full((2, 3, 4), 4)]),
        (layers.ArgMinMaxDescriptor("max", 2, True), 1, LAST, [np.full((2, 1, 4, 5), 2)]),
        (layers.QuantizeDescriptor("uint8", Quantization(0.5)), 1, LAST, [2 * X]),
    ],
)
def test_transposes_around_a_layer_cancel(layer, inputs, back, expected):
    network = Network()
    x = network.add_input("x", TensorInfo(X.shape, X.dtype)).transpose(*FIRST)
    for position, output in enumerate(network.add_layer(layer, *[x] * inputs)):
        network.add_output(str(position), output.transpose(*back))
    sink_transposes(network)
    assert "Transpose" not in [each.descriptor.kind for each in network.layers]
    folding = Network(fold_layer)
    results = folding.add_network(network, {"x": folding.add_constant(X)})
    for result, values in zip(results.values(), expected, strict=True):
        np.testing.assert_array_equal(result.value, values)


BETWEEN_CONVOLUTIONS = {
    "broadcast constant": lambda x: x.apply(layers.PreluDescriptor(), noise(4, 1, 1)),
    "row constant": lambda x: x + noise(6),
    "gate": lambda x: x * convolve(x.mean([2, 3], keep_dims=True), window=1).apply(RELU),
    "flat gate": lambda x: x * (x.mean([2, 3]) @ noise(4, 4)).reshape(2, 4, 1, 1),
    "concat": lambda x: x.apply(layers.ConcatDescriptor(-3), convolve(x), noise(2, 1, 5, 6)),
    "pad": lambda x: pad(x, 0, (1, 0), (2, 1), 0, mode="reflect"),
    "slice": lambda x: x[:, 1:, ::-2, 2:5],
    "softmax": lambda x: x.apply(layers.SoftmaxDescriptor(axis=1)),
    "log-softmax": lambda x: x.apply(layers.LogSoftmaxDescriptor(axis=1)),
    "l2": lambda x: x.apply(layers.L2NormalizationDescriptor(data_layout="nchw")),
    "instance": lambda x: x.apply(layers.InstanceNormalizationDescriptor(data_layout="nchw")),
    "tokens": lambda x: (
        (x.reshape(2, 4, 30).transpose(0, 2, 1) @ noise(4, 4)).transpose(0, 2, 1).reshape(*IMAGE)
    ),
    "local-response": lambda x: x.apply(layers.NormalizationDescriptor(3, data_layout="nchw")),
    "batch norm": lambda x: normalise(x.apply(RELU)),
    "unit axes": lambda x: x.reshape(2, 4, 1, 5, 6).apply(RELU).reshape(*IMAGE),
    "depthwise": lambda x: x.apply(
        layers.DepthwiseConvolution2dDescriptor(data_layout="nchw"), noise(1, 2, 3, 8)
    ),
}


@pytest.mark.parametrize("name", BETWEEN_CONVOLUTIONS)
def test_transposes_cancel_across(name):
    left = simplified(lambda x: convolve(BETWEEN_CONVOLUTIONS[name](convolve(x))), IMAGE)
    assert [i for i, kind in enumerate(left) if kind == "Transpose"] == [0, len(left) - 1]


def test_readers_of_one_input_share_its_transpose():
    assert simplified(lambda x: convolve(x) + convolve(x, window=1) + x, IMAGE) == [
        *["Transpose", "Convolution2d", "Convolution2d", "Elementwise", "Elementwise", "Transpose"]
    ]


def test_a_transpose_stays_where_moving_it_costs_another_or_changes_the_index():
    stays = ["Transpose", "Elementwise"]
    assert simplified(lambda a, b: a.transpose(1, 0) + b, (2, 3), (3, 2)) == stays
    assert simplified(lambda a: a.transpose(1, 0).map(lambda x, index: x + index), (2, 3)) == stays


def test_a_transpose_of_unit_axes_is_a_reshape():
    assert simplified(lambda x: x.transpose(2, 0, 1), (2, 3, 1)) == ["Reshape"]


@pytest.mark.parametrize(
    ("shape", "order", "transposes"),
    [
        ((2, 5, 12), (0, 2, 1), 0),
        ((2, 1, 5, 4, 3), (0, 3, 4, 1, 2), 0),
        ((2, 5, 12), (2, 0, 1), 1),
        ((2, 5, 12), (1, 0, 2), 2),  # the rows would be taken apart
        ((2, 15, 4), (0, 2, 1), 2),  # the axes of 5 and 3 are not neighbours in memory
        ((2, 3, 20), (0, 2, 1), 2),
    ],
)
def test_transposes_around_a_reshape_merge_if_they_move_whole_rows(shape, order, transposes):
    left = simplified(lambda x: x.transpose(*FIRST).reshape(*shape).transpose(*order), X.shape)
    assert left.count("Transpose") == transposes
