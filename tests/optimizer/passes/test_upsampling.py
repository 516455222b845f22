import numpy as np

import armpy
from armpy import TensorInfo, layers
from armpy.layers.data_layout import channels_first, channels_last


def planned(x, y, backend):
    x.network.add_output("y", y)
    plan = armpy.optimize(x.network, [backend])
    return plan, [layer.descriptor.kind for layer in plan.stages[0].network.layers]


def image(*shape):
    return armpy.Network().add_input("x", TensorInfo(shape))


def test_bias_and_activation_fuse_into_a_transposed_convolution(backend):
    x = image(1, 2, 2, 1)
    weights = np.float32([1, -1, 2, -2]).reshape(1, 2, 2, 1)
    y = x.apply(layers.TransposeConvolution2dDescriptor((2, 2)), weights, np.float32([0.5]))
    plan, kinds = planned(x, y.apply(layers.ActivationDescriptor("relu")), backend)
    assert "Elementwise" not in kinds
    pixels = np.float32([[1, -2], [3, 4]])
    result = armpy.load(plan).run({"x": pixels.reshape(x.shape)})["y"]
    expected = np.maximum(np.kron(pixels, weights.squeeze()) + 0.5, 0)
    np.testing.assert_array_equal(result.squeeze(), expected)


def test_an_activation_fuses_into_each_part_of_a_transposed_convolution(backend):
    x = image(1, 1, 2, 1)
    weights = np.float32([1, -1, 2]).reshape(1, 1, 3, 1)
    y = x.apply(layers.TransposeConvolution2dDescriptor((1, 2)), weights, np.float32([0.5]))
    plan, kinds = planned(x, y.apply(layers.ActivationDescriptor("relu")), backend)
    assert "Elementwise" not in kinds
    result = armpy.load(plan).run({"x": np.float32([1, -3]).reshape(x.shape)})["y"]
    assert result.ravel().tolist() == [1.5, 0, 0, 3.5, 0]


def test_transposes_cancel_around_a_channels_first_resize(backend):
    x = image(1, 3, 4, 5)
    y = channels_first(x).apply(layers.ResizeDescriptor((6, 8), "linear", data_layout="nchw"))
    _, kinds = planned(x, channels_last(y), backend)
    assert kinds == ["Resample", "Resample"]
