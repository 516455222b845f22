import numpy as np
import pytest

import armpy
from armpy import InvalidLayerError, layers
from armpy.layers.products.transposed_convolution import TransposeConvolutionNdDescriptor

POISONS = [np.nan, np.inf, 1e30]
# window, stride, padding, dilation, output padding
TRANSPOSED = {
    "doubling": ((3, 3), (2, 2), ((1, 1), (0, 1)), (1, 1), (1, 0)),
    "even": ((4, 2), (2, 2), ((1, 1), (0, 0)), (1, 1), (0, 0)),
    "holes": ((1, 2), (2, 3), ((0, 0), (1, 0)), (1, 1), (1, 2)),
    "dilated": ((3, 2), (2, 2), ((0, 3), (0, 0)), (2, 3), (0, 0)),
    "long": ((5, 4), (3, 3), ((4, 0), (2, 2)), (1, 1), (0, 0)),
    "volume": ((3, 2, 3), (2, 2, 2), ((0, 1), (0, 0), (1, 1)), (1, 1, 1), (0, 0, 1)),
}


def spread(layer, x, weights):
    """A transposed convolution by its definition, in float64, where each group has one channel."""
    image, window = np.array(x.shape[1:-1]), np.array(weights.shape[1:-1])
    whole = (image - 1) * layer.stride + (window - 1) * layer.dilation + 1 + layer.output_padding
    y = np.zeros((len(x), *whole, len(weights)))
    x = x.astype(np.float64).repeat(len(weights) // layer.groups, -1)
    for pixel in np.ndindex(*image):
        for tap in np.ndindex(*window):
            at = np.multiply(pixel, layer.stride) + np.multiply(tap, layer.dilation)
            y[:, *at] += x[:, *pixel] * weights[:, *tap, 0]
    return y[:, *(slice(a, n - b) for (a, b), n in zip(layer.padding, whole, strict=True))]


@pytest.mark.parametrize("case", TRANSPOSED)
def test_a_transposed_convolution_spreads_a_pixel_over_its_window_alone(backend, case):
    window, *geometry = TRANSPOSED[case]
    layer = TransposeConvolutionNdDescriptor(*geometry, groups=2)
    random = np.random.default_rng(0)
    x = random.uniform(1, 2, (len(POISONS), *[4] * len(window), 2)).astype(np.float32)
    x[:, *[2] * len(window), 1] = POISONS
    weights = random.uniform(1, 2, (4, *window, 1)).astype(np.float32)
    bias = np.float32([0, 1, 2, 3])
    result = armpy.run_layer(layer, x, weights, bias, backend=backend)
    np.testing.assert_allclose(result, spread(layer, x, weights) + bias, rtol=1e-6)


def test_outputs_that_no_tap_reaches_are_zero_without_a_bias(backend):
    x, weights = np.float32([np.nan, 1]).reshape(1, 1, 2, 1), np.full((1, 1, 1, 1), 2, np.float32)
    layer = layers.TransposeConvolution2dDescriptor((1, 3))
    result = armpy.run_layer(layer, x, weights, backend=backend)
    np.testing.assert_array_equal(result.ravel(), [np.nan, 0, 0, 2])


def test_a_stride_that_needs_too_many_weights_is_refused():
    layer, one = layers.TransposeConvolution2dDescriptor(2**30), np.ones((1, 1, 1, 1), np.float32)
    with pytest.raises(InvalidLayerError, match=r"with stride .* limit"):
        armpy.run_layer(layer, one, one, backend="CpuRef")
