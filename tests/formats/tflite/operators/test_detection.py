"""Detection, against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from support.tflite_builder import Data, assert_matches_litert
from support.tflite_cases import custom, sample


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
