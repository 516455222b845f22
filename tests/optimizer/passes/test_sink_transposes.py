"""A transpose passes through a layer that moves values, and cancels with its inverse."""

import numpy as np
import pytest

from armpy import Network, Quantization, TensorInfo, layers
from armpy.backend.single_layer import fold_layer
from armpy.optimizer.passes.sink_transposes import sink_transposes

X = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)


@pytest.mark.parametrize(
    ("layer", "inputs", "back", "expected"),
    [
        (layers.ReverseDescriptor((1,)), 1, LAST, [X[..., ::-1]]),
        (layers.TileDescriptor((1, 2, 3, 1)), 1, LAST, [np.tile(X, (1, 3, 1, 2))]),
        (layers.RepeatDescriptor(2, -1), 1, LAST, [np.repeat(X, 2, 2)]),
        (layers.SplitDescriptor((2, 3), 1), 1, LAST, [X[..., :2], X[..., 2:]]),
        (layers.StackDescriptor(1), 2, (0, 1, 3, 4, 2), [np.stack([X, X], 1)]),
        (layers.StridedSliceDescriptor((0, 1), (2, 4)), 1, LAST, [X[..., 1:4]]),
        (layers.StridedSliceDescriptor((1,), (2,), shrink_axis_mask=1), 1, (1, 2, 0), [X[1]]),
        (layers.QuantizeDescriptor("uint8", Quantization(0.5)), 1, LAST, [2 * X]),
    ],
)
def test_transposes_around_a_layer_cancel(layer, inputs, back, expected):
    network = Network()
    x = network.add_input("x", TensorInfo(X.shape, X.dtype)).transpose(*FIRST)
    for position, output in enumerate(network.add_layer(layer, *[x] * inputs)):
        network.add_output(str(position), output.transpose(*back))
    sink_transposes(network)
    assert "Transpose" not in [each.descriptor.kind for each in network.layers]
    folding = Network(fold_layer)
    results = folding.add_network(network, {"x": folding.add_constant(X)})
    for result, values in zip(results.values(), expected, strict=True):
        np.testing.assert_array_equal(result.value, values)
