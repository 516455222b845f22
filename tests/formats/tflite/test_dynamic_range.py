"""Float activations with quantised weights, against LiteRT's hybrid kernels."""

import numpy as np
import pytest

import armpy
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
@pytest.mark.parametrize(("window", "stride"), [(3, 1), (1, 1), (1, 2)])
def test_convolution(scales, depth, window, stride):
    inputs = activations(5, 6, 4), weights((4, window, window, depth), scales), BIAS
    table = options("Conv2D", stride_h=stride, stride_w=stride)
    assert_matches_litert(single_operator("CONV_2D", *inputs, options=table))


def test_pointwise_convolution(backend):
    inputs = activations(5, 6, 4), weights((4, 1, 1, 4), "differing"), BIAS
    table = options("Conv2D", **STRIDES)
    assert_matches_litert(single_operator("CONV_2D", *inputs, options=table), backend)


@pytest.mark.parametrize("asymmetric", [False, True])
def test_integer_sums_keep_a_nan_to_its_row(asymmetric):
    x = activations(12)
    x[1, 3] = np.nan
    table = options("FullyConnected", asymmetric_quantize_inputs=asymmetric)
    model = single_operator("FULLY_CONNECTED", x, weights((4, 12)), BIAS, options=table)
    [y] = armpy.load(model.finish(), "CpuRef").run(model.feeds).values()
    assert np.isnan(y).tolist() == [[row == 1] * 4 for row in range(5)]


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


def with_uint8_weights(kind, zero_point):
    def unsigned(*shape):
        return Data(weights(shape).values.view(np.uint8), Quantization(0.02, zero_point), True)

    rows, images = activations(4), activations(5, 6, 4)
    square, filters, state = unsigned(4, 4), unsigned(4, 3, 3, 4), np.zeros((5, 4), np.float32)
    gates = [*[square] * 8, *[None] * 3, *[BIAS] * 4, None, None]
    inputs, table = {
        "FULLY_CONNECTED": ([rows, square, BIAS], options("FullyConnected")),
        "CONV_2D": ([images, filters, BIAS], options("Conv2D", **STRIDES)),
        "EMBEDDING_LOOKUP": ([np.int32([3, 0]), square], None),
        "RNN": ([rows, square, square, BIAS, state], options("RNN")),
        "SVDF": ([rows, square, unsigned(4, 1), BIAS, state], options("SVDF", rank=1)),
        "LSTM": ([rows, *gates, state, state], options("LSTM", fused_activation_function=4)),
        "BATCH_MATMUL": ([rows, square], options("BatchMatMul")),
        "DEPTHWISE_CONV_2D": (
            [images, unsigned(1, 3, 3, 4), BIAS],
            options("DepthwiseConv2D", **STRIDES),
        ),
        "TRANSPOSE_CONV": ([[5, 5, 6, 4], filters, images], options("TransposeConv", **STRIDES)),
    }[kind]
    model = single_operator(kind, *inputs, options=table, dtype="float32")
    for index in model.graph.inputs[1:]:
        model.graph.tensors[index].isVariable = True
        del model.feeds[model.graph.tensors[index].name]
    del model.graph.inputs[1:]
    return model


ONCE_UINT8 = ["FULLY_CONNECTED", "CONV_2D", "EMBEDDING_LOOKUP", "RNN", "SVDF", "LSTM"]
NEVER_UINT8 = ["BATCH_MATMUL", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"]


@pytest.mark.parametrize("kind", ONCE_UINT8[:3])
def test_uint8_weights_without_a_zero_point_hold_int8(kind):
    assert_matches_litert(with_uint8_weights(kind, 0))


@pytest.mark.parametrize(
    ("kind", "zero_point"),
    [*((kind, 128) for kind in ONCE_UINT8 + NEVER_UINT8), *((kind, 0) for kind in NEVER_UINT8)],
)
def test_other_uint8_weights_are_refused(kind, zero_point):
    with pytest.raises(armpy.UnsupportedError, match=f"{kind}.*uint8 weights"):
        armpy.load(with_uint8_weights(kind, zero_point).finish(), backends=["CpuRef"])
