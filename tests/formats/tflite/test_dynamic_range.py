"""Float activations with quantised weights, against LiteRT's hybrid kernels."""

import numpy as np
import pytest

from armpy import Quantization
from support.tflite_builder import Data, assert_matches_litert, options, single_operator

SCALES = {"one": 0.02, "equal": [0.02] * 4, "differing": [0.01, 0.02, 0.03, 0.04]}
STRIDES = {"stride_h": 1, "stride_w": 1}
BIAS = Data(np.float32([1, -2, 0.5, 0]), constant=True)


def activations(*shape):
    """A batch of five: mixed signs, large, positive, negative and all zero."""
    x = np.random.default_rng(0).normal(size=(5, *shape)).astype(np.float32)
    return np.stack([x[0], 3 * x[1], abs(x[2]) + 1, -abs(x[3]) - 1, 0 * x[4]])


def weights(shape, scales="one", axis=0):
    values = np.random.default_rng(1).integers(-127, 128, shape, np.int8)
    return Data(values, Quantization(SCALES[scales], 0, None if scales == "one" else axis), True)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("scales", ["one", "differing"])
def test_fully_connected(backend, scales, asymmetric):
    table = options("FullyConnected", asymmetric_quantize_inputs=asymmetric)
    inputs = activations(4, 6), weights((4, 12), scales), BIAS
    assert_matches_litert(single_operator("FULLY_CONNECTED", *inputs, options=table), backend)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("adj_x", [False, True])
@pytest.mark.parametrize("adj_y", [False, True])
def test_batch_matmul(adj_x, adj_y, asymmetric):
    table = options("BatchMatMul", adj_x=adj_x, adj_y=adj_y, asymmetric_quantize_inputs=asymmetric)
    inputs = activations(6, 6), weights((4, 6) if adj_y else (6, 4))
    assert_matches_litert(single_operator("BATCH_MATMUL", *inputs, options=table))


@pytest.mark.parametrize(("scales", "depth"), [*((each, 4) for each in SCALES), ("equal", 2)])
def test_convolution(scales, depth):
    inputs = activations(5, 6, 4), weights((4, 3, 3, depth), scales), BIAS
    assert_matches_litert(single_operator("CONV_2D", *inputs, options=options("Conv2D", **STRIDES)))


@pytest.mark.parametrize("scales", ["equal", "differing"])
def test_depthwise_convolution(scales):
    table = options("DepthwiseConv2D", depth_multiplier=1, **STRIDES)
    inputs = activations(5, 6, 4), weights((1, 3, 3, 4), scales, 3), BIAS
    assert_matches_litert(single_operator("DEPTHWISE_CONV_2D", *inputs, options=table))


@pytest.mark.parametrize("scales", ["equal", "differing"])
def test_transposed_convolution(scales):
    table = options("TransposeConv", **STRIDES)
    inputs = [5, 5, 6, 4], weights((4, 3, 3, 2), scales), activations(5, 6, 2), BIAS
    assert_matches_litert(single_operator("TRANSPOSE_CONV", *inputs, options=table))
