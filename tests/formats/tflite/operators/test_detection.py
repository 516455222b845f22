"""Detection, against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import armpy
from support.tflite_builder import Data, assert_matches_litert, schema, single_operator
from support.tflite_cases import custom, fixed, sample


@pytest.mark.parametrize("regular", [False, True])
def test_detection_post_process(regular):
    rng = np.random.default_rng(1)
    anchors = Data(rng.uniform(0.2, 0.8, (30, 4)).astype(np.float32), constant=True)
    settings = {"max_detections": 5, "num_classes": 3, "max_classes_per_detection": 1}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.3, "use_regular_nms": regular}
    settings |= {
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "detections_per_class": 2,
    }
    inputs = sample(1, 30, 4), rng.random((1, 30, 4), np.float32), anchors
    raw = flexbuffers.Dumps(settings)
    assert_matches_litert(custom("TFLite_Detection_PostProcess", raw, *inputs, shapes=[()] * 4))


def suppression(*settings, scores=None):
    """V4, or V5 if the settings include a sigma. Those that are arrays are fed."""
    rng = np.random.default_rng(2)
    boxes = rng.random((60, 4), np.float32)
    boxes[:2] = [0, 0, 1, 1], [0, 0, 1, 0.5]
    scores = np.float32([2, 1.5, *rng.random(58)]) if scores is None else scores
    types = ["int32", "float32", "int32"] if settings[3:] else ["int32", "int32"]
    kind = "NON_MAX_SUPPRESSION_V5" if settings[3:] else "NON_MAX_SUPPRESSION_V4"
    model = single_operator(kind, boxes, scores, *settings, dtype="int32", outputs=len(types))
    for output, dtype in zip(model.graph.outputs, types, strict=True):
        model.graph.tensors[output].type = getattr(schema.TensorType, dtype.upper())
    return model


def constants(most, *numbers):
    return most, *(fixed(np.float32(each)) for each in numbers)


SETTINGS = [
    constants(70, 0.5, 0.1),  # the second box overlaps the first by exactly this much
    constants(3, 0.3, -np.inf),
    constants(5, 0, 0.1),
    constants(5, 0.5, 2),
    constants(0, 0.5, 0),
    constants(70, 0.3, 0.1, 0),
    constants(70, 1, 0.1, 0.25),
    constants(9, 0.4, 0.3, 0.5),
    (np.array(30, np.int32), *(np.array(each, np.float32) for each in (0.6, 0.2, 0.5))),
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_non_max_suppression(settings):
    assert_matches_litert(suppression(*settings))


def test_soft_suppression_of_negative_and_nan_scores():
    scores = np.random.default_rng(3).standard_normal(60, np.float32)
    scores[::7] = np.nan
    assert_matches_litert(suppression(*constants(60, 0.9, -9, 0.5), scores=scores))


@pytest.mark.parametrize(
    ("settings", "words"),
    [(constants(-1, 0.5, 0), "negative size"), (constants(3, 0.5, 0, -1), "sigma")],
)
def test_bad_settings_are_named(settings, words):
    model = suppression(*settings)
    with pytest.raises(armpy.ModelError, match=words):
        armpy.load(model.finish(), backends=["CpuRef"]).run(model.feeds)
