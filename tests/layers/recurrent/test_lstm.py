import numpy as np

import armpy
from armpy import layers


def ones(*shape):
    return np.ones(shape, np.float32)


def test_narrow_lengths_end_a_long_sequence():
    layer = layers.UnidirectionalSequenceLstmDescriptor(lengths_enabled=True)
    weights = ones(4, 1), ones(4, 1), ones(4)
    inputs = ones(1, 130, 1), ones(1, 1), ones(1, 1), *weights, np.int8([2])
    *_, sequence = armpy.run_layer(layer, *inputs, backend="CpuRef")
    assert np.flatnonzero(sequence).tolist() == [0, 1]
