import numpy as np
import pytest

import armpy
from armpy import TensorInfo, layers
from support.graphs import network_of, noise, simplified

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


def log_softmax(x, top_axes=(1,), sum_axes=(1,)):
    shifted = x - x.max(top_axes, keep_dims=True)
    return shifted - np.log(np.exp(shifted).sum(sum_axes, keep_dims=True))


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: (c := centred(x)) / np.sqrt(spread(c)) * noise(4) + noise(4, seed=1),
        lambda x: centred(x) / np.sqrt(spread(centred(x))),
        lambda x: noise(4) * (x * spread(x).apply(RSQRT)),
        lambda x: x * (1 / np.sqrt((x * x).mean([2], keep_dims=True) + 0.1)),
        lambda x: x * spread(x) ** -0.5 * (1 + x.network.add_constant(noise(4))),
        lambda x: x * ((x * x).sum([2], keep_dims=True) * 0.25 + 0.1).apply(RSQRT),
    ],
)
def test_normalisation_is_one_layer_again(graph):
    assert simplified(graph, (2, 4, 4)) == ["LayerNormalization"]


def test_softmax_is_one_layer_again():
    assert simplified(lambda x: softmax(x, 1), (2, 4, 4)) == ["Softmax"]


@pytest.mark.parametrize(("shape", "axes"), [((2, 4, 4), [1]), ((2, 1, 4), [1, 2])])
def test_log_softmax_is_one_layer_again(shape, axes):
    assert simplified(lambda x: log_softmax(x, axes, axes), shape) == ["LogSoftmax"]


def test_log_softmax_is_found_behind_a_transpose():
    found = simplified(lambda x: log_softmax(x.transpose(2, 0, 1)), (2, 3, 4))
    assert found == ["LogSoftmax", "Transpose"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_written_out_log_softmax_keeps_a_result_near_zero(dtype):
    """In pieces, `log(1 + exp(-9))` is 0 in 16 bits, and has only three right digits in 32."""
    info = TensorInfo((1, 2), dtype)
    session = armpy.load(network_of(log_softmax, info), "CpuRef")
    found = session.run(np.array([[0, -9]], info.dtype.numpy))["y0"].astype(float)
    tolerance = 1e-6 if dtype == "float32" else 1e-2
    np.testing.assert_allclose(found[0, 0], -np.log1p(np.exp(-9)), rtol=tolerance)


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: x / np.sqrt(spread(centred(x))),
        lambda x: x / np.sqrt(spread(x, 1)),
        lambda x: x * spread(x) ** -0.25,
        lambda x: x / np.sqrt((x * x).sum([2], keep_dims=True) / 3 + 0.1),
        lambda x: softmax(x, 2),
        lambda x: log_softmax(x, top_axes=[2]),
        lambda x: log_softmax(x, [1, 2], [1, 2]),
    ],
)
def test_near_misses_stay_in_pieces(graph):
    whole = {"LayerNormalization", "Softmax", "LogSoftmax"}
    assert not whole & set(simplified(graph, (2, 4, 4)))
