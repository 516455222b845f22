"""One plan serves a detector that treats each class apart, whichever classes it finds."""

import numpy as np
import pytest

from armpy.analysis import compare
from armpy.network.driven import MOST_READ_VALUES
from support.onnx_models import check_against_onnxruntime, parsed_model
from support.request_series import assert_one_plan

#: Too many for planning to look at their scores, as in a real detector.
BOXES = MOST_READ_VALUES
ONE_CLASS = """
    class_# = Constant <value = int64 {#}> ()
    scores_# = Gather (scores, class_#)
    is_high_# = Greater (scores_#, half)
    found_# = NonZero (is_high_#)
    places_# = Transpose (found_#)
    high_# = GatherND (scores_#, places_#)
    candidates_# = Compress <axis = 1> (boxes, is_high_#)
    line_# = Unsqueeze (high_#, first_two)
    kept_# = NonMaxSuppression (candidates_#, line_#, three, half)
    rows_# = Gather <axis = 1> (kept_#, two)
    best_# = Gather (high_#, rows_#)
    percent_# = Mul (best_#, hundred)
"""
DETECTOR = f"""(float[1, {BOXES}, 4] boxes, float[2, {BOXES}] scores) => (float[?] percent)
<float half = {{0.5}}, float hundred = {{100}}, int64 two = {{2}}, int64 three = {{3}},
 int64[2] first_two = {{0, 1}}> {{
    {ONE_CLASS.replace("#", "0")} {ONE_CLASS.replace("#", "1")}
    percent = Concat <axis = 0> (percent_0, percent_1)
}}"""


def request(*counts):
    """So many boxes of each class have a high score."""
    random = np.random.default_rng(counts)
    scores = np.zeros((len(counts), BOXES), np.float32)
    for line, count in zip(scores, counts, strict=True):
        line[random.choice(BOXES, count, replace=False)] = random.uniform(0.6, 1, count)
    return {"boxes": random.random((1, BOXES, 4), np.float32), "scores": scores}


@pytest.mark.parametrize("schedule", ["cpu", pytest.param("gpu", marks=pytest.mark.slow)])
def test_any_class_may_have_no_boxes(opencl, schedule):
    requests = [request(*counts) for counts in [(0, 5), (9, 2), (4, 0), (0, 0), (1, 30)]]
    session = check_against_onnxruntime(
        parsed_model(DETECTOR), *requests, backend=opencl, options={"schedule": schedule}
    )
    assert_one_plan(session)


def test_it_agrees_with_a_reference_that_plans_for_no_boxes(opencl):
    assert compare(parsed_model(DETECTOR).SerializeToString(), [opencl], inputs=request(0, 5))
