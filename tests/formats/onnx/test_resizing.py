"""Nearest Resize picks the pixels that ONNX Runtime does."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.onnx_models import (
    Stored,
    check_against_onnxruntime,
    load,
    make_graph,
    make_model,
    node_model,
    value_info,
)

COORDINATES = [
    "align_corners",
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
#: Old and new sizes with ties that float32 misses, on one side or the other.
TIES = [(28, 38), (20, 6), (14, 46), (26, 22), (2, 41), (42, 57), (62, 14), (7, 1), (3, 3)]


def check_pairs(pairs, kind="Resize", opset=19, **attributes):
    """One model resizes ramps by sizes, by exact scales, and by scales that leave a half over."""
    nodes, ramps, stored = [], {}, {"roi": np.float32([0, 1])}
    for old, new in pairs:
        ramps[x := f"x{old}"] = np.arange(old, dtype=np.float32)
        ways = [np.float32([(new + spare) / old]) for spare in (1e-4, 0.5)]
        ways += [np.int64([new])] * (opset > 10) + [np.float32([new / old])] * (new > 1)
        for way in ways:
            stored[name := f"{old}_to_{new}_{len(nodes)}"] = way
            others = [] if opset < 11 else ["roi", ""] if way.dtype == np.int64 else ["roi"]
            nodes.append(make_node(kind, [x, *others, name], [f"y{name}"], **attributes))
    inputs = [value_info(name, x.shape) for name, x in ramps.items()]
    graph = make_graph(nodes, inputs, [node.output[0] for node in nodes], stored)
    check_against_onnxruntime(make_model(graph, opset), ramps, tolerance=0)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_ties(coordinates, rounding):
    check_pairs(TIES, coordinate_transformation_mode=coordinates, nearest_mode=rounding)


@pytest.mark.slow
@pytest.mark.parametrize("old", range(1, 65))
def test_every_size_in_the_default_mode(old):
    check_pairs([(old, new) for new in range(1, 65)])


def test_early_opsets():
    check_pairs(TIES, "Resize", 10)
    check_pairs([(old, new) for old, new in TIES if new >= old], "Upsample", 9)


def test_an_exact_tie_goes_down(backend):
    model, inputs = node_model("Resize", 19, np.arange(28, dtype=np.float32), None, None, [38])
    # Output i lies at ((2i + 1) * 28 - 38) / 76, which is 6.5 for 9 and 20.5 for 28.
    expected = [-((76 - (2 * i + 1) * 28) // 76) for i in range(38)]
    np.testing.assert_array_equal(load(model, backend).run(inputs)["y0"], expected)


def test_a_kept_aspect_ratio_that_puts_a_size_on_a_half():
    operands = (24, 54), Stored([]), Stored([]), [50, 48]
    check_against_onnxruntime(
        *node_model("Resize", 19, *operands, keep_aspect_ratio_policy="not_smaller")
    )
