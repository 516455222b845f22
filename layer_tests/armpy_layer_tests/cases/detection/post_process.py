"""DetectionPostProcess, on a scene whose answers are worked out by hand."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import Quantization
from armpy.layers import DetectionPostProcessDescriptor as Layer
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import ElementType, literal
from armpy_layer_tests.scenarios import invalid

_ANCHORS: Any = [[0.5, 0.5, 1, 1], [0.5, 0.5, 1, 1], [5, 5, 2, 4], [7, 7, 1, 1]]
_ENCODINGS = [[0, 0, 0, 0], [0, 1, 0, 0], [5, -5, 5, 0], [0, 0, 0, 0]]
#: Boxes 0 and 1 overlap by 9/11.
_BOXES: Any = [[0, 0, 1, 1], [0, 0.1, 1, 1.1], [6 - math.e, 1, 6 + math.e, 5], [6.5, 6.5, 7.5, 7.5]]
#: In sixteenths: the background, then two classes.
_SCORES = np.array([[15, 14, 6], [0, 10, 12], [0, 1, 8], [15, 2, 1]]) / 16
_SIXTEENTHS = ElementType("uint8", Quantization(1 / 16, 128))

#: The fields, the (box, class) of each row, and the number of detections.
_SCENARIOS: dict[str, tuple[dict[str, Any], list[tuple[int, int]], int]] = {
    "fast": ({}, [(0, 0), (2, 1)], 2),
    "fast-two-classes": ({"max_classes_per_detection": 2}, [(0, 0), (0, 1), (2, 1), (2, 0)], 2),
    "fast-overlap-allowed": ({"nms_iou_threshold": 0.9}, [(0, 0), (1, 1), (2, 1)], 3),
    "score-at-threshold": ({"nms_score_threshold": 0.125}, [(0, 0), (2, 1), (3, 0)], 3),
    "nothing-found": ({"nms_score_threshold": 1}, [], 0),
    "regular": ({"use_regular_nms": True}, [(0, 0), (1, 1), (2, 1)], 3),
    "regular-one-per-class": (
        {"use_regular_nms": True, "detections_per_class": 1},
        [(0, 0), (1, 1)],
        2,
    ),
    "regular-best-only": ({"use_regular_nms": True, "max_detections": 1}, [(0, 0)], 1),
}


def cases() -> Iterator[LayerCase]:
    case = partial(LayerCase, output_types=["float32"] * 4, magnitude=1)
    for name, (fields, found, count) in _SCENARIOS.items():
        layer = Layer(
            **{"max_detections": 3, "num_classes": 2, "nms_score_threshold": 0.25, **fields}
        )
        rows = np.zeros((1, layer.max_detections * layer.max_classes_per_detection, 6))
        for at, (box, label) in enumerate(found):
            rows[0, at] = *_BOXES[box], label, _SCORES[box, 1 + label]
        expected = (rows[..., :4], rows[..., 4], rows[..., 5], [count])
        for kind in (ElementType("float32"), ElementType("float16"), _SIXTEENTHS):
            for suffix, scores in (("", _SCORES), ("-no-background", _SCORES[:, 1:])):
                inputs = [literal(kind.encode(x), kind) for x in ([_ENCODINGS], [scores], _ANCHORS)]
                yield case(name + suffix, layer, inputs, expected)
    layer = Layer(3, 2)
    no_boxes = [np.zeros(shape, np.float32) for shape in ((1, 0, 4), (1, 0, 2), (0, 4))]
    yield case("empty", layer, no_boxes, tuple(map(np.zeros, ((1, 3, 4), (1, 3), (1, 3), (1,)))))
    yield invalid("do not fit", layer, (1, 5, 4), (1, 5, 4), (5, 4))
    yield invalid("anchors must have shape", layer, (1, 5, 4), (1, 5, 2), (4, 4))
    yield invalid("nms_iou_threshold", partial(Layer, 3, 2, nms_iou_threshold=0), (1, 5, 4))
