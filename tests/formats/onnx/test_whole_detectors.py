"""Detectors whose graphs go all the way to their boxes, on GpuAcc alone against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from PIL import Image

from support.onnx_models import check_against_onnxruntime, parsed_model
from support.request_series import plans_of


def decoding(stride):
    """Gives the boxes, as centres and sizes, and the scores of one of YuNet's three grids."""
    return """
    stride_# = Constant <value = int64 {#}> ()
    step_# = Constant <value = float {#.0}> ()
    columns_# = Div (width, stride_#)
    shape_# = Shape (bbox_#)
    count_# = Gather (shape_#, one)
    cells_# = Range (zero, count_#, one)
    cell_# = Unsqueeze <axes = [1]> (cells_#)
    x_# = Mod (cell_#, columns_#)
    y_# = Div (cell_#, columns_#)
    place_# = Concat <axis = 1> (x_#, y_#)
    anchor_# = Cast <to = 1> (place_#)
    shift_#, growth_# = Split <axis = 2> (bbox_#)
    centre_# = Add (anchor_#, shift_#)
    size_# = Exp (growth_#)
    in_cells_# = Concat <axis = 2> (centre_#, size_#)
    boxes_# = Mul (in_cells_#, step_#)
    scores_# = Mul (cls_#, obj_#)
    """.replace("#", str(stride))


FINDING_FACES = f"""(float[batch, 3, height, width] input) => (int64[?, 3] kept, float[?, 4] faces)
<int64 zero = {{0}}, int64 one = {{1}}, int64 three = {{3}}, int64[2] image_and_box = {{0, 2}},
 int64 most = {{9223372036854775807}}, float overlap = {{0.3}}, float least = {{0.3}}> {{
    shape = Shape (input)
    width = Gather (shape, three)
    {decoding(8)} {decoding(16)} {decoding(32)}
    boxes = Concat <axis = 1> (boxes_8, boxes_16, boxes_32)
    by_box = Concat <axis = 1> (scores_8, scores_16, scores_32)
    by_class = Transpose <perm = [0, 2, 1]> (by_box)
    kept = NonMaxSuppression <center_point_box = 1> (boxes, by_class, most, overlap, least)
    places = Gather <axis = 1> (kept, image_and_box)
    faces = GatherND (boxes, places)
}}"""


def yunet_with_suppression(models):
    model = onnx.load(models / "yunet_dynamic_opset11.onnx")
    tail = parsed_model(FINDING_FACES).graph
    model.graph.node.extend(tail.node)
    model.graph.initializer.extend(tail.initializer)
    model.graph.ClearField("output")
    model.graph.output.extend(tail.output)
    return model


def pictures(models):
    """Batches of several sizes, with 1 to 12 faces, and then one with none."""
    portrait = Image.open(models / "images/astronaut.jpg").convert("RGB")
    tilings = (1, 1, 1, 256), (1, 2, 3, 160), (3, 2, 2, 128), (2, 1, 1, 192)
    for batch, down, across, side in tilings:
        tile = np.float32(portrait.resize((side, side)))[..., ::-1].transpose(2, 0, 1)
        picture = np.tile(tile, (batch, 1, down, across))
        # Equal tiles would give scores that only rounding tells apart.
        yield picture * np.linspace(0.6, 1, picture.size, dtype=np.float32).reshape(picture.shape)
    yield np.zeros((1, 3, 64, 96), np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_a_face_detector_needs_one_plan_even_for_no_face(models, opencl, schedule):
    feeds = [{"input": each} for each in pictures(models)]
    model, options = yunet_with_suppression(models), {"schedule": schedule}
    session = check_against_onnxruntime(model, *feeds, backend=opencl, options=options)
    assert [len(session.run(each)["faces"]) for each in feeds] == [1, 6, 12, 2, 0]
    assert len(plans_of(session)) == 1


def pooling(level):
    """Pools the regions of one level of the pyramid, and writes them into their rows."""
    return f"""
    level_# = Constant <value_int = #> ()
    is_of_# = Equal (levels, level_#)
    found_# = NonZero (is_of_#)
    members_# = Squeeze (found_#, first)
    regions_# = Gather (regions, members_#)
    count_# = Shape (members_#)
    owners_# = ConstantOfShape <value = int64[1] {{0}}> (count_#)
    pooled_# = RoiAlign <output_height = 3, output_width = 3, spatial_scale = {0.25 / 2**level}> (
        features_#, regions_#, owners_#)
    column_# = Transpose (found_#)
    merged_{level + 1} = ScatterND (merged_#, column_#, pooled_#)
    """.replace("#", str(level))


TWO_STAGES = f"""
(float[1, 8, height, width] features_0, float[count, 4] proposals, float[count] objectness,
 float[72, 3] weights) => (float[?, 4] boxes, int64[?] labels, float[?] confidences)
<int64[1] first = {{0}}, int64[1] best = {{120}}, int64[1] most = {{40}},
 int64[2] two_axes = {{0, 1}}, int64[3] bins = {{8, 3, 3}}, int64 one = {{1}}, int64 two = {{2}},
 float overlap = {{0.5}}, float least = {{0.4}}, float large = {{200.0}}> {{
    features_1 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (features_0)
    count = Shape (objectness)
    k = Min (count, best)
    top_scores, top = TopK (objectness, k)
    top_boxes = Gather (proposals, top)
    batch_of_boxes = Unsqueeze (top_boxes, first)
    batch_of_scores = Unsqueeze (top_scores, two_axes)
    kept = NonMaxSuppression (batch_of_boxes, batch_of_scores, most, overlap)
    chosen = Gather <axis = 1> (kept, two)
    regions = Gather (top_boxes, chosen)

    near, far = Split <axis = 1> (regions)
    sides = Sub (far, near)
    areas = ReduceProd <axes = [1], keepdims = 0> (sides)
    is_large = Greater (areas, large)
    levels = Cast <to = 7> (is_large)
    rows = Shape (chosen)
    merged_shape = Concat <axis = 0> (rows, bins)
    merged_0 = ConstantOfShape (merged_shape)
    {pooling(0)}
    {pooling(1)}

    flat = Flatten (merged_2)
    logits = MatMul (flat, weights)
    by_region = Softmax (logits)
    by_class = Transpose (by_region)
    final_scores = Unsqueeze (by_class, first)
    final_boxes = Unsqueeze (regions, first)
    final = NonMaxSuppression (final_boxes, final_scores, most, overlap, least)
    labels = Gather <axis = 1> (final, one)
    survivors = Gather <axis = 1> (final, two)
    boxes = Gather (regions, survivors)
    confidences = GatherND (final_scores, final)
}}"""


def proposals(seed, count, sides=(4, 30)):
    random = np.random.default_rng(seed)
    height, width = random.integers(8, 30, 2)
    near = random.uniform(0, 3 * min(height, width), (count, 2))
    return {
        "features_0": random.standard_normal((1, 8, height, width), np.float32),
        "proposals": np.float32(np.hstack([near, near + random.uniform(*sides, (count, 2))])),
        "objectness": random.random(count, np.float32),
        "weights": random.standard_normal((72, 3), np.float32) / 4,
    }


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("CpuRef", {}),
        *(pytest.param("GpuAcc", {"schedule": x}, marks=pytest.mark.slow) for x in ("cpu", "gpu")),
    ],
    indirect=["backend"],
)
def test_a_two_stage_head_needs_a_plan_only_for_each_empty_level(backend, options):
    mixed = [proposals(seed, count) for seed, count in enumerate((300, 25, 120, 1000, 57, 12))]
    only_small = [proposals(seed, 20 * seed, (2, 9)) for seed in (7, 8)]
    only_large = [proposals(seed, 20 * seed, (20, 40)) for seed in (9, 10)]
    feeds = *mixed[:3], *only_small, *only_large, *mixed[3:]
    model = parsed_model(TWO_STAGES)
    session = check_against_onnxruntime(model, *feeds, backend=backend, options=options)
    assert len(plans_of(session)) == 3
