"""The last steps of a detector: decoding boxes and suppressing overlaps."""

from __future__ import annotations

from armpy import layers
from armpy.formats.common.arguments import integers, require, require_rank, scalar, valid_shape
from armpy.formats.tflite.custom_options import flexbuffer_map
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor


@operator("TFLite_Detection_PostProcess", custom=flexbuffer_map)
def detection_post_process(
    node: Node,
    encodings: Tensor,
    scores: Tensor,
    anchors: Tensor,
    *,
    max_detections: int,
    num_classes: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    max_classes_per_detection: int = 1,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
) -> list[Tensor]:
    layer = layers.DetectionPostProcessDescriptor(
        max_detections,
        num_classes,
        nms_score_threshold,
        nms_iou_threshold,
        max_classes_per_detection,
        detections_per_class,
        bool(use_regular_nms),
        y_scale,
        x_scale,
        h_scale,
        w_scale,
    )
    return node.network.add_layer(layer, encodings, scores, anchors)


@operator("NON_MAX_SUPPRESSION_V5")
def soft_non_max_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    max_boxes: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    sigma: Tensor | None = None,
) -> list[Tensor]:
    """Gives the indices and the scores, both padded with zeros to `max_boxes`, and their number."""
    require_rank(boxes, 2)
    require_rank(scores, 1)
    [most] = valid_shape(integers(max_boxes, "max_output_size", 1, guess=[100]))
    settings = [iou_threshold, score_threshold]
    if sigma is not None and (not sigma.constant or scalar(sigma.decoded())):
        require(not sigma.constant or scalar(sigma.decoded()) > 0, "sigma cannot be negative")
        settings.append(sigma)
    layer = layers.NonMaxSuppressionDescriptor(most, drop_at_overlap_threshold=True)
    kept, kept_scores, count = node.network.add_layer(
        layer, boxes[None], scores[None, None], *settings
    )
    return [kept.reshape(most), kept_scores.reshape(most), count.reshape()]


@operator("NON_MAX_SUPPRESSION_V4")
def non_max_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    max_boxes: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor,
) -> list[Tensor]:
    inputs = boxes, scores, max_boxes, iou_threshold, score_threshold
    kept, _, count = soft_non_max_suppression(node, *inputs)
    return [kept, count]
