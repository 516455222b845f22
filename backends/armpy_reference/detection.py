"""DetectionPostProcess, in TFLite's order and precision."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo
from armpy.layers import DetectionPostProcessDescriptor as Layer
from armpy.layers import NonMaxSuppressionDescriptor
from armpy.tensor import Array
from armpy_reference.suppression import kept_boxes


def post_process(
    layer: Layer, output: TensorInfo, encodings: Array, scores: Array, anchors: Array
) -> tuple[Array, ...]:
    """Returns the boxes, the classes, the scores and the number of detections."""
    boxes = _decode(layer, encodings, anchors)
    scores = scores[..., -layer.num_classes :].astype(np.float32)
    table = np.zeros((*output.shape[:2], 6), np.float32)
    counts = np.zeros(len(table), np.float32)
    choose, stride = (
        (_regular, 1) if layer.use_regular_nms else (_fast, layer.max_classes_per_detection)
    )
    for sample, rows in enumerate(table):
        detections = choose(layer, boxes[sample], scores[sample])
        counts[sample] = len(detections)
        for at, (box, labels) in enumerate(detections):
            for row, label in enumerate(labels, at * stride):
                rows[row] = *boxes[sample, box], label, scores[sample, box, label]
    return table[..., :4], table[..., 4], table[..., 5], counts


def _decode(layer: Layer, encodings: Array, anchors: Array) -> Array:
    """Each box as top, left, bottom and right, from its offsets to its anchor."""
    scales = np.array([layer.scale_y, layer.scale_x, layer.scale_h, layer.scale_w], np.float32)
    scaled = encodings[..., :4].astype(np.float64) / scales
    centres = (scaled[..., :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    halves = (0.5 * np.exp(scaled[..., 2:]) * anchors[:, 2:]).astype(np.float32)
    return np.concatenate([centres - halves, centres + halves], -1)


def _fast(layer: Layer, boxes: Array, scores: Array) -> list[tuple[int, list[int]]]:
    """Suppress by each box's best score. Returns each kept box with its best classes."""
    kept = _suppress(layer, boxes, scores.max(-1), layer.max_detections)
    return [
        (box, _best_first(scores[box])[: layer.max_classes_per_detection].tolist()) for box in kept
    ]


def _regular(layer: Layer, boxes: Array, scores: Array) -> list[tuple[int, list[int]]]:
    """Suppress within each class. Returns the best boxes of all, each with its one class."""
    found = [
        (box, [label])
        for label in range(layer.num_classes)
        for box in _suppress(layer, boxes, scores[:, label], layer.detections_per_class)
    ]
    return sorted(found, key=lambda each: -scores[each[0], each[1][0]])[: layer.max_detections]


def _best_first(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")


def _suppress(layer: Layer, boxes: Array, scores: Array, most: int) -> list[int]:
    """The indices of at most `most` boxes, best first, that overlap no better kept box too much."""
    suppression = NonMaxSuppressionDescriptor(
        min(most, layer.max_detections), keep_at_score_threshold=True
    )
    thresholds = np.float32(layer.nms_iou_threshold), np.float32(layer.nms_score_threshold)
    return [box for box, _ in kept_boxes(suppression, boxes, scores, *thresholds)]
