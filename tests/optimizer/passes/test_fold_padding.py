import numpy as np
import pytest

from armpy import Quantization, TensorInfo, layers
from support.graphs import noise, simplified
from support.image_layers import IMAGE, convolve, pad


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
