"""Short ways to add layers with random weights to a channels-first image."""

from armpy import layers
from support.graphs import noise

RELU = layers.ActivationDescriptor("relu")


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
