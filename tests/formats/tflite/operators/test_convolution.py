"""Convolution, against LiteRT."""

import struct

import numpy as np
import pytest

from armpy import Quantization
from support.tflite_builder import Data, assert_matches_litert, options, single_operator
from support.tflite_cases import (
    IMAGE,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    case,
    custom,
    fixed,
    int8,
    per_channel,
    quantised_product,
    real,
    sample,
    window,
)

WINDOWS = [
    window("Conv2D", (2, 1), padding=SAME, fused_activation_function=RELU6),
    window("Conv2D", (2, 3), padding=VALID),
    window("Conv2D", padding=SAME, dilation_h_factor=2, dilation_w_factor=3),
]
VOLUME, FILTERS = sample(2, 4, 5, 3, 2), sample(3, 2, 2, 2, 2, constant=True)


def volume(padding, **fields):
    return options("Conv3D", padding=padding, stride_d=2, stride_h=1, stride_w=3, **fields)


CASES = [
    *(case("CONV_2D", IMAGE, fixed(real(5, 3, 2, 4)), fixed(real(5)), options=o) for o in WINDOWS),
    case("CONV_2D", IMAGE, real(6, 3, 3, 2), real(6), options=window("Conv2D")),
    *(
        case(
            "DEPTHWISE_CONV_2D",
            IMAGE,
            fixed(real(1, 3, 2, 4 * multiplier)),
            fixed(real(4 * multiplier)),
            options=window(
                "DepthwiseConv2D", (1, 2), depth_multiplier=multiplier, dilation_h_factor=multiplier
            ),
        )
        for multiplier in (1, 2)
    ),
    case("CONV_3D", VOLUME, FILTERS, sample(2), options=volume(SAME, dilation_h_factor=2)),
    case("CONV_3D", VOLUME, FILTERS, options=volume(VALID, fused_activation_function=1)),
    case("CONV_3D_TRANSPOSE", [2, 8, 5, 9, 2], FILTERS, VOLUME, sample(2), options=volume(SAME)),
    case(
        "CONV_3D_TRANSPOSE",
        [2, 9, 7, 8, 2],
        FILTERS,
        VOLUME,
        options=volume(VALID, dilation_h_factor=2),
    ),
]


QUANTISED = [
    quantised_product("CONV_2D", int8(1, 5, 5, 3), per_channel(4, 3, 3, 3), WINDOWS[0]),
    quantised_product(
        "DEPTHWISE_CONV_2D",
        int8(1, 5, 5, 3),
        per_channel(1, 3, 3, 3, axis=3),
        window("DepthwiseConv2D", depth_multiplier=1, fused_activation_function=RELU_N1_TO_1),
    ),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


@pytest.mark.parametrize("model", QUANTISED)
def test_a_quantised_result_is_within_a_step_of_litert(model):
    assert_matches_litert(model, steps=1)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int16"])
@pytest.mark.parametrize(
    ("padding", "window", "stride", "image"),
    [
        (SAME, (3, 4), (2, 2), (8, 10)),
        (SAME, (3, 2), (2, 3), (7, 14)),
        (SAME, (1, 3), (2, 1), (8, 5)),
        (VALID, (3, 2), (2, 3), (9, 14)),
        (VALID, (3, 2), (2, 3), (10, 16)),
    ],
)
def test_transpose_conv(padding, window, stride, image, dtype):
    x, weights = sample(2, 4, 5, 3, dtype=dtype), sample(2, *window, 3, constant=True)
    bias, output = sample(2, constant=True), None
    if dtype != "float32":
        weights = sample(
            2, *window, 3, dtype="uint8" if dtype == "uint8" else "int8", constant=True
        )
        if dtype != "uint8":
            weights = Data(weights.values, Quantization([0.02, 0.01], 0, 0), True)
        biases = np.array([900, -700], "int64" if dtype == "int16" else "int32")
        bias = Data(biases, Quantization(0.0004), True)
        output = Quantization(0.11, x.quantization.zero_point)
    table = options("TransposeConv", padding=padding, stride_h=stride[0], stride_w=stride[1])
    table.fusedActivationFunction = padding  # none, or a ReLU
    inputs = [2, *image, 2], weights, x, bias
    model = single_operator("TRANSPOSE_CONV", *inputs, options=table, quantization=output)
    assert_matches_litert(model)


@pytest.mark.parametrize(("padding", "image"), [(1, (10, 12)), (2, (11, 13))])
def test_mediapipe_transpose_conv(padding, image):
    inputs = sample(1, 5, 4, 3), sample(2, 3, 4, 3, constant=True), sample(2, constant=True)
    raw = struct.pack("<3i", padding, 3, 2)
    model = custom("Convolution2DTransposeBias", raw, *inputs, shapes=[[1, *image, 2]])
    assert_matches_litert(model, kernels="AUTO")
