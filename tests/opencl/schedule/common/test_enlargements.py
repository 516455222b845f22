"""A transpose of an enlarged image copies the smaller one."""

import pytest

import armpy
from armpy import layers
from support.graphs import assert_planned_equals_unplanned, kinds, network_of


@pytest.mark.parametrize(
    ("method", "size", "order", "expected"),
    [
        ("linear", (8, 9), (0, 3, 1, 2), ["Resample", "Transpose", "Resample"]),
        ("nearest", (8, 9), (0, 3, 1, 2), ["Gather", "Transpose", "Gather"]),
        ("linear", (8, 9), (0, 3, 2, 1), ["Resample", "Resample", "Transpose"]),
        ("linear", (5, 9), (0, 3, 1, 2), ["Resample", "Resample", "Transpose"]),
    ],
)
def test_it_passes_the_rows_if_they_double_and_stay_long(opencl, method, size, order, expected):
    resize = layers.ResizeDescriptor(size, method)
    network = network_of(lambda x: x.apply(resize).transpose(*order), (2, 4, 3, 5))
    assert kinds(armpy.optimize(network, [opencl]).stages[0].network) == expected
    assert_planned_equals_unplanned(network, [opencl])
