"""The last step of an SSD detector: decoding boxes and suppressing overlaps."""

from __future__ import annotations

from armpy import layers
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
