"""Turns a detector's raw outputs into boxes."""

from __future__ import annotations

import attrs

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class DetectionPostProcessDescriptor(RealValuedDescriptor):
    """Decodes boxes against their anchors and suppresses those that overlap a better one.

    Inputs: encodings (batch, boxes, 4 or more) and anchors (boxes, 4), both as y, x, height and
    width, with scores (batch, boxes, classes) between them. One extra first class is background.
    The float32 outputs are boxes (top, left, bottom, right), classes, scores, and the number of
    detections. They hold `max_detections * max_classes_per_detection` rows; unused ones are 0.

    Regular suppression works class by class. Fast suppression goes by each box's best class, and
    gives each detection `max_classes_per_detection` rows.
    """

    input_counts = (3, 3)

    max_detections: int
    num_classes: int
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.5
    max_classes_per_detection: int = 1
    detections_per_class: int = 100
    use_regular_nms: bool = False
    scale_y: float = 10.0
    scale_x: float = 10.0
    scale_h: float = 5.0
    scale_w: float = 5.0

    def validate(self) -> None:
        positive = ["num_classes", "max_classes_per_detection", *(f"scale_{c}" for c in "yxhw")]
        for name in positive + ["detections_per_class"] * self.use_regular_nms:
            if not getattr(self, name) > 0:
                raise self.error(f"{name} must be above 0")
        if self.max_detections < 0:
            raise self.error("max_detections cannot be negative")
        if not 0 < self.nms_iou_threshold <= 1:
            raise self.error("nms_iou_threshold must be above 0 and at most 1")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        encodings, scores, anchors = inputs
        for info in inputs:
            self.require_real(info)
        if encodings.rank != 3 or encodings.shape[2] < 4:
            raise self.error(f"the encodings have shape (batch, boxes, 4 or more), not {encodings}")
        batch, boxes, _ = encodings.shape
        if scores.shape not in [(batch, boxes, self.num_classes + extra) for extra in (0, 1)]:
            raise self.error(
                f"scores {scores} do not fit {boxes} boxes of {self.num_classes} classes"
            )
        if anchors.shape != (boxes, 4):
            raise self.error(f"the anchors must have shape ({boxes}, 4), not {anchors.shape}")
        rows = (batch, self.max_detections * self.max_classes_per_detection)
        return [TensorInfo(shape, DataType.FLOAT32) for shape in ((*rows, 4), rows, rows, (batch,))]
