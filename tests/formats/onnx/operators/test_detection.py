"""NonMaxSuppression and RoiAlign, against ONNX Runtime."""

import numpy as np
import pytest

import armpy
from support.onnx_cases import case, check_node
from support.onnx_models import Stored, check_against_onnxruntime, load, node_model, parsed_model
from support.request_series import plans_of
from support.shared_models import assert_outputs_match

FEATURE_MAP = (2, 4, 5, 6)
REGIONS = np.float32([[0, 1, 4, 3], [-3, -2, 19, 8], [2, 2, 2.5, 2.2], [4, 3, 1, 1]])
NO_LIMIT = [2**63 - 1]


def scene(batch, classes, count, seed=0):
    """Boxes on a coarse grid and scores in a few steps, so that ties and empty boxes are common."""
    random = np.random.default_rng(seed)
    boxes = random.integers(0, 9, (batch, count, 4)).astype(np.float32)
    return boxes, random.integers(-4, 9, (batch, classes, count)).astype(np.float32) / 8


BOXES, SCORES = scene(2, 3, 50)
WITH_NAN = [np.where(x == value, np.nan, x) for x, value in ((BOXES, 3), (SCORES, 0.5))]


def suppression(*operands, **attributes):
    return case("NonMaxSuppression", 11, *operands, **attributes)


CASES = [
    *(
        suppression(BOXES, SCORES, most, Stored([0.25]), Stored([0.125]), center_point_box=form)
        for most in (NO_LIMIT, [3], [0], [-1])
        for form in (0, 1)
    ),
    suppression(BOXES, SCORES),
    suppression(BOXES, SCORES, NO_LIMIT),
    suppression(BOXES, SCORES, NO_LIMIT, None, Stored(0.5)),
    suppression(BOXES, SCORES, NO_LIMIT, Stored(1), Stored(1)),
    suppression(BOXES, SCORES, np.int64(NO_LIMIT), np.float32([0.5]), np.float32([-1])),
    suppression(*WITH_NAN, NO_LIMIT, Stored(0.25), Stored(-np.inf)),
    suppression(*scene(1, 2, 0), NO_LIMIT),
    suppression(Stored(BOXES), Stored(SCORES), [4], Stored(0.5)),
    *(
        case("RoiAlign", opset, FEATURE_MAP, REGIONS, [1, 0, 1, 0], output_width=3, **more, **ratio)
        for ratio in ({}, {"sampling_ratio": 2})
        for opset, more in (
            (10, {"output_height": 2}),
            (20, {"spatial_scale": 0.7}),
            (20, {"coordinate_transformation_mode": "output_half_pixel"}),
            (20, {"mode": "max"}),
        )
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def test_an_overlap_threshold_above_one_is_refused():
    model, inputs = node_model("NonMaxSuppression", 11, BOXES, SCORES, [3], Stored(1.5))
    with pytest.raises(armpy.ModelError, match="iou_threshold must be from 0 to 1"):
        load(model).run(inputs)


POOLING_WHAT_IS_KEPT = """
(float[batch, 3, height, width] image, float[batch, count, 4] boxes,
 float[batch, classes, count] scores, int64[1] most) => (int64[?, 3] kept, float[?, 3, 2, 2] y)
<float overlap = {0.25}, float least = {0.1}, int64[2] image_and_box = {0, 2}, int64 first = {0}> {
    kept = NonMaxSuppression (boxes, scores, most, overlap, least)
    places = Gather <axis = 1> (kept, image_and_box)
    regions = GatherND (boxes, places)
    owners = Gather <axis = 1> (kept, first)
    y = RoiAlign <output_height = 2, output_width = 2> (image, regions, owners)
}"""


def request(batch, classes, count, most, best_score=1):
    boxes, scores = scene(batch, classes, count)
    boxes.sort()  # ONNX Runtime fails on a region that is reversed along one axis
    scores[0, 0, 0] = best_score
    image = np.random.default_rng(count).random((batch, 3, count % 7 + 1, 9), np.float32)
    scores = np.minimum(scores, best_score)
    return {"image": image, "boxes": boxes, "scores": scores, "most": np.int64([most])}


REQUESTS = [
    request(*each) for each in ((2, 3, 50, 9), (1, 1, 1, 1), (3, 9, 300, *NO_LIMIT), (1, 2, 17, 1))
]


@pytest.mark.parametrize("schedule", ["cpu", pytest.param("gpu", marks=pytest.mark.slow)])
def test_one_plan_serves_every_scene_with_a_box(opencl, schedule):
    model, options = parsed_model(POOLING_WHAT_IS_KEPT), {"schedule": schedule}
    session = check_against_onnxruntime(model, *REQUESTS, backend=opencl, options=options)
    assert len(plans_of(session)) == 1


def test_a_saved_detector_serves_scenes_with_and_without_boxes(tmp_path):
    model, path = parsed_model(POOLING_WHAT_IS_KEPT), tmp_path / "detector.armpy"
    load(model).save(path)
    saved = armpy.load(path, backends=["CpuRef"])
    for inputs in (*REQUESTS[:2], request(2, 3, 50, 9, best_score=0), request(1, 2, 17, 0)):
        expected = check_against_onnxruntime(model, inputs).run(inputs)
        assert_outputs_match(saved.run(inputs), expected)
