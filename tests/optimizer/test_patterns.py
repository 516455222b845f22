import numpy as np
import pytest

from armpy import layers
from support.graphs import noise, simplified

RSQRT, POWER = (
    layers.ElementwiseUnaryDescriptor("rsqrt"),
    layers.ElementwiseBinaryDescriptor("power"),
)


def centred(x, axis=-1):
    return x - x.mean([axis], keep_dims=True)


def spread(x, axis=-1):
    return x.apply(POWER, np.float32(2)).mean([axis], keep_dims=True) + np.array(0.1, np.float32)


def softmax(x, top_axis):
    powers = np.exp(x - x.max([top_axis], keep_dims=True))
    return powers / powers.sum([1], keep_dims=True)


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: (c := centred(x)) / np.sqrt(spread(c)) * noise(4) + noise(4, seed=1),
        lambda x: centred(x) / np.sqrt(spread(centred(x))),
        lambda x: noise(4) * (x * spread(x).apply(RSQRT)),
        lambda x: x * (1 / np.sqrt((x * x).mean([2], keep_dims=True) + 0.1)),
    ],
)
def test_normalisation_is_one_layer_again(graph):
    assert simplified(graph, (2, 4, 4)) == ["LayerNormalization"]


def test_softmax_is_one_layer_again():
    assert simplified(lambda x: softmax(x, 1), (2, 4, 4)) == ["Softmax"]


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: x / np.sqrt(spread(centred(x))),
        lambda x: x / np.sqrt(spread(x, 1)),
        lambda x: softmax(x, 2),
    ],
)
def test_near_misses_stay_in_pieces(graph):
    assert not {"LayerNormalization", "Softmax"} & set(simplified(graph, (2, 4, 4)))
