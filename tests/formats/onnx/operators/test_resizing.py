"""Resize and Upsample, against ONNX Runtime, down to the pixel that a nearest Resize picks."""

import itertools

import numpy as np
import pytest
from onnx import AttributeProto
from onnx.helper import make_node

from support.onnx_cases import IMAGE, MATRIX, SMALL_IMAGE, case, check_graph, check_node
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


CASES = [
    case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", 9, IMAGE, Stored([1, 1, 2, 3]), mode="linear"),
    case("Resize", 10, IMAGE, Stored([1, 1, 0.6, 1.7])),
    *(
        case(
            "Resize", 19, IMAGE, None, *target, mode=mode, coordinate_transformation_mode=transform
        )
        for mode, transform, target in itertools.product(
            ("nearest", "linear", "cubic"),
            (
                "half_pixel",
                "half_pixel_symmetric",
                "pytorch_half_pixel",
                "align_corners",
                "asymmetric",
            ),
            ([Stored([1, 1, 2.2, 0.7])], [None, [2, 4, 3, 13]]),
        )
    ),
    *(
        case("Resize", 13, IMAGE, None, Stored([1, 2, 2, 4]), nearest_mode=rounding)
        for rounding in ("floor", "ceil", "round_prefer_ceil")
    ),
    case(
        "Resize", 18, IMAGE, None, None, [2, 4, 3, 5], mode="linear", antialias=1, exclude_outside=1
    ),
    case(
        "Resize", 18, IMAGE, None, None, [9, 5], axes=[3, 2], keep_aspect_ratio_policy="not_larger"
    ),
    case(
        "Resize",
        13,
        IMAGE,
        Stored([0, 0, 0.3, -0.2, 1, 1, 1.2, 0.7]),
        None,
        [2, 4, 5, 6],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=3.0,
    ),
    case("Resize", 13, (0, 2, 4, 4), None, None, [0, 2, 8, 8]),
    case(
        "Resize",
        11,
        SMALL_IMAGE,
        Stored([]),
        Stored([1, 1, 2, 3]),
        mode="linear",
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def test_resize_takes_no_axes_as_all():
    node = make_node("Resize", ["x", "", "scales"], ["y"])
    node.attribute.add(name="axes", type=AttributeProto.INTS)
    check_graph([node], {"x": MATRIX}, scales=np.float32([2, 3]))


@pytest.mark.parametrize(
    "target",
    [
        [None, [1, 1, 8, 12]],
        [None, [1, 1, 5, 12]],
        [None, [1, 1, 8, 7]],
        [Stored([1, 1, 2, 1])],
        [Stored([1, 1, 2, 1.05])],
    ],
)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_an_axis_of_scale_one_is_not_cropped(target, mode):
    roi = Stored([0, 0, -0.2, 0.25, 1, 1, 0.9, 0.75])
    settings = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    model, inputs = node_model("Resize", 19, (1, 1, 8, 12), roi, *target, mode=mode, **settings)
    check_against_onnxruntime(model, inputs)
