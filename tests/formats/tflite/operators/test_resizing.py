"""Resizing, against LiteRT."""

import itertools

import pytest

from support.tflite_builder import assert_matches_litert, options, single_operator
from support.tflite_cases import sample


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int16"])
@pytest.mark.parametrize(
    ("kind", "corners", "centres"),
    [
        *itertools.product(["RESIZE_NEAREST_NEIGHBOR"], [False, True], [False, True]),
        *(("RESIZE_BILINEAR", *flags) for flags in [(False, False), (True, False), (False, True)]),
    ],
)
def test_resize(kind, corners, centres, dtype):
    name = kind.title().replace("_", "")
    table = options(name, align_corners=corners, half_pixel_centers=centres)
    for size in [14, 18], [3, 61], [1, 4], [13, 9]:
        model = single_operator(kind, sample(2, 7, 9, 2, dtype=dtype), size, options=table)
        assert_matches_litert(model)


@pytest.mark.parametrize(("corners", "centres"), [(False, False), (True, False), (False, True)])
def test_uint8_results_near_a_tie(corners, centres, backend):
    """Ratios with small denominators give many ties, which float32 misses on either side."""
    table = options("ResizeBilinear", align_corners=corners, half_pixel_centers=centres)
    x = sample(1, 5, 7, 64, dtype="uint8")
    assert_matches_litert(single_operator("RESIZE_BILINEAR", x, [13, 10], options=table), backend)


def test_a_nearest_position_just_under_a_half_rounds_down():
    table = options("ResizeNearestNeighbor", align_corners=True, half_pixel_centers=True)
    x = sample(1, 2, 2, 1)
    assert_matches_litert(single_operator("RESIZE_NEAREST_NEIGHBOR", x, [2, 42], options=table))
