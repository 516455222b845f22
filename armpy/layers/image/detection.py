"""Turns a detector's raw outputs into boxes."""

from __future__ import annotations

import attrs

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class DetectionPostProcessDescriptor(RealValuedDescriptor):
    """Decodes a detector's boxes against their anchors, and drops those that overlap a better one.

    It is TFLite's operator for SSD models. Each of the inputs is floating or quantised:

    - The encodings (batch, boxes, 4 or more), which begin with y, x, height and width.
    - The scores (batch, boxes, classes). One extra class at the front is the background.
    - The anchors (boxes, 4), as the centre's y and x, the height and the width.

    The outputs are float32. They have `max_detections * max_classes_per_detection` rows, best
    first, and the unused rows are 0:

    - The boxes (batch, rows, 4), as top, left, bottom and right.
    - The classes (batch, rows), counted without the background.
    - The scores (batch, rows).
    - The number of detections (batch,).

    Attributes:
        max_detections: The most detections to give for each image.
        num_classes: The number of classes, without the background.
        nms_score_threshold: The lowest score that a detection may have.
        nms_iou_threshold: A box is dropped if its intersection with a better one, over their union,
            is above this.
        max_classes_per_detection: In fast suppression, how many rows each detection gets, for its
            best classes.
        detections_per_class: In regular suppression, the most boxes to keep for each class.
        use_regular_nms: Use regular suppression, which treats each class alone. Fast suppression
            ranks each box by its best class.
        scale_y: What the encoded y is divided by.
        scale_x: What the encoded x is divided by.
        scale_h: What the encoded height is divided by.
        scale_w: What the encoded width is divided by.

    Raises:
        InvalidLayerError: If a scale or a count is not positive (`max_detections` may be 0),
            `nms_iou_threshold` is not above 0 and at most 1, or the inputs do not fit.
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
