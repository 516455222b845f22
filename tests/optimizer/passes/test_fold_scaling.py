import numpy as np
import pytest

from armpy import layers
from armpy.backend.single_layer import fold_layer
from armpy.optimizer.passes.order import simplify
from support.graphs import kinds, network_of, noise, simplified
from support.image_layers import IMAGE, convolve, normalise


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


@pytest.mark.parametrize("groups", [1, 2])
def test_a_transposed_convolution_takes_a_term_as_its_bias_and_then_a_normalisation(groups):
    layer = layers.TransposeConvolution2dDescriptor(stride=(2, 2), groups=groups)

    def graph(x):
        return normalise(noise(1, 1, 6) + x.apply(layer, noise(6, 2, 2, 6 // groups)), "nhwc")

    assert simplified(graph, IMAGE) == [layer.kind]
