import numpy as np

from armpy import Network, TensorInfo, layers


def test_the_divisor_of_a_huge_window_is_not_counted_cell_by_cell():
    size = 2**20
    layer = layers.Pooling2dDescriptor("average", (1, size), padding=((0, 0), (size - 1, 0)))
    x = Network().add_input("x", TensorInfo((1, 1, size, 1)))
    counts = layer._cell_counts(x, x.info)
    np.testing.assert_array_equal(counts.ravel(), np.arange(size) + 1)
