import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armpy
from armpy import Quantization, TensorInfo, layers
from armpy.backend.single_layer import fold_layer
from armpy.optimizer.simplification import simplify
from support.graphs import assert_planned_equals_unplanned, kinds, network_of, noise, simplified

RELU = layers.ActivationDescriptor("relu")
ADD = layers.ElementwiseBinaryDescriptor("add")
IMAGE = (2, 4, 5, 6)


def convolve(x, filters=4, window=3):
    layer = layers.Convolution2dDescriptor(padding=window // 2, data_layout="nchw")
    return x.apply(layer, noise(filters, x.shape[1], window, window) / 4, noise(filters))


def normalise(x, layout="nchw"):
    mean, variance, beta, gamma = noise(4, x.shape[1 if layout == "nchw" else -1])
    layer = layers.BatchNormalizationDescriptor(data_layout=layout)
    return x.apply(layer, mean, 1 + variance**2, beta, gamma)


def pad(x, *pad_list, **fields):
    return x.apply(layers.PadDescriptor(pad_list, **fields))


def test_a_residual_network_is_one_transpose_and_fused_convolutions():
    def resnet(x):
        x = normalise(convolve(pad(x, 0, 0, 1, (0, 1)))).apply(RELU)
        x = x.apply(layers.Pooling2dDescriptor("max", 2, data_layout="nchw"))
        for shortcut in (lambda x: x, lambda x: normalise(convolve(x, window=1))):
            inner = normalise(convolve(x)).apply(RELU)
            x = normalise(convolve(inner)).apply(ADD, shortcut(x)).apply(RELU)
        return x.mean([2, 3], keep_dims=True).reshape(2, 4) @ noise(4, 3)

    network = network_of(resnet, IMAGE)
    assert_planned_equals_unplanned(network)
    plan = armpy.optimize(network, "CpuRef")
    assert kinds(plan.stages[0].network)[:8] == ["Transpose", "Fused", "Pooling2d", *["Fused"] * 5]
    assert [each.kind for each in plan.placement] == [
        *["Transpose", "Convolution2d", "Pooling2d"],
        *["Convolution2d"] * 5,
        *["Reduce", "Reshape", "BatchMatMul"],
    ]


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


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 3), min_size=2, max_size=4), st.data())
def test_random_graphs_keep_their_results(shape, data):
    def graph(x):
        tensors = [x]
        for _ in range(8):
            x = data.draw(st.sampled_from(tensors[-3:]))
            x = x.transpose(*data.draw(st.permutations(range(x.rank))))
            axis = data.draw(st.integers(-x.rank, x.rank - 1))
            twin = next((each for each in tensors if each.shape == x.shape), x)
            choices = [
                x + twin,
                x - x.max([axis], keep_dims=True),
                x.sum([axis], keep_dims=x.rank == 2),
                x.apply(layers.ConcatDescriptor(axis), twin),
                x.apply(layers.SoftmaxDescriptor(axis=axis)),
                x * noise(*x.shape[axis:]),
                x.reshape(x.shape[0], -1),
                x[::-1, None],
                normalise(x),
                normalise(x @ noise(x.shape[-1], 2), "nhwc"),
            ]
            tensors.append(data.draw(st.sampled_from(choices)))
        return tuple(tensors[-3:])

    assert_planned_equals_unplanned(network_of(graph, shape))


@pytest.mark.parametrize("bias", [(), (noise(6),)])
@pytest.mark.parametrize(
    ("layer", "weights"),
    [
        (layers.Convolution2dDescriptor(groups=2), (6, 2, 2, 3)),
        (layers.DepthwiseConvolution2dDescriptor(), (1, 2, 2, 6)),
        (layers.BatchMatMulDescriptor(), (6, 6)),
        (layers.BatchMatMulDescriptor(transpose_y=True), (4, 6, 6)),
        (layers.FullyConnectedDescriptor(), (6, 6)),
        (layers.FullyConnectedDescriptor(transpose_weights=True), (6, 6)),
    ],
)
def test_scaling_folds_into_weights(layer, weights, bias):
    def graph(x):
        return normalise(x.apply(layer, noise(*weights), *bias), "nhwc") * noise(1, 6)

    assert simplified(graph, IMAGE) == [layer.kind]


def test_scaling_stays_when_the_product_is_shared_or_variable_or_scaled_by_row():
    def shared(x):
        product = x @ noise(3, 3)
        return normalise(product), product

    assert "BatchNormalization" in simplified(shared, (3, 3))
    assert "BatchNormalization" in simplified(lambda a, b: normalise(a @ b), (3, 3), (3, 3))
    assert "Elementwise" in simplified(lambda x: x @ noise(3, 3) * noise(3, 1), (3, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x @ noise(5, 5)) * noise(5) > 0,
        lambda x: (x @ np.round(noise(5, 5) * 3)) * noise(5),
        lambda x: (x @ noise(5, 5)) * np.float32([1, 2, np.inf, 4, 5]),
    ],
    ids=["compared", "whole weights", "infinite factor"],
)
def test_a_factor_stays_where_folding_would_change_more_than_rounding(function):
    assert simplified(function, (3, 5))[:2] == ["BatchMatMul", "Elementwise"]


def test_folding_computes_nothing_in_a_later_plan():
    calls = []
    network = network_of(lambda x: normalise(convolve(x)), IMAGE)
    simplify(network.copy(fold_layer))
    network = network.copy(lambda *arguments: calls.append(arguments) or fold_layer(*arguments))
    simplify(network)
    assert kinds(network) == ["Transpose", "Convolution2d", "Transpose"]
    assert not calls


@pytest.mark.parametrize(
    ("pad_list", "fields", "folds"),
    [
        ((0, 0, (1, 2), (0, 3)), {}, True),
        ((0, 0, 1, 1), {"value": 1}, False),
        ((0, 0, 1, 1), {"mode": "edge"}, False),
        ((0, 1, 1, 1), {}, False),
        ((1, 0, 1, 1), {}, False),
    ],
)
def test_only_zeros_around_the_image_fold_into_a_convolution(pad_list, fields, folds):
    left = simplified(lambda x: convolve(pad(x, *pad_list, **fields)), IMAGE)
    assert ("Pad" not in left) == folds


def test_quantised_padding_folds():
    def graph(x):
        weights = (noise(2, 3, 3, 6) * 20).astype(np.int8)
        weights = x.network.add_constant(weights, Quantization(0.005))
        return pad(x, 0, 1, 1, 0).apply(layers.Convolution2dDescriptor(), weights)

    assert simplified(graph, TensorInfo(IMAGE, "int8", Quantization(0.5, -7))) == ["Convolution2d"]


@pytest.mark.parametrize("value", [0, 5])
def test_integer_padding_folds_only_if_it_is_the_zero_point(value):
    layer, weights = layers.Convolution2dDescriptor(zero_points=(5, 0)), np.ones((1, 3, 3, 6), "i1")
    left = simplified(
        lambda x: pad(x, 0, 1, 1, 0, value=value).apply(layer, weights), TensorInfo(IMAGE, "int8")
    )
    assert ("Pad" not in left) == (value == 5)
