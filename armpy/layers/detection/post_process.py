"""Turns a detector's raw outputs into boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.detection.suppression import NonMaxSuppressionDescriptor
from armpy.layers.movement.broadcast import BroadcastDescriptor
from armpy.layers.movement.pad import PadDescriptor
from armpy.layers.positions import positions
from armpy.layers.reductions.top_k import TopKDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.network.primitives.gather import GatherDescriptor
from armpy.sizes import same, smallest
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

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        encodings, scores, anchors = (each.cast(DataType.FLOAT32) for each in inputs)
        if not scores.size or not self.max_detections:
            return [scores.network.fill(info, 0) for info in outputs]
        boxes = self._decoded(encodings, anchors)
        choose = self._regular if self.use_regular_nms else self._fast
        found = choose(boxes, scores[..., -self.num_classes :])
        chosen = found.boxes[..., None].apply(BroadcastDescriptor(found.labels.shape))
        chosen_boxes, rows = boxes.apply(GatherDescriptor(1, 1), chosen), outputs[0].shape[1]
        return [
            self._as_rows(chosen_boxes, found.is_used[..., None], rows),
            self._as_rows(found.labels, found.is_used, rows),
            self._as_rows(found.scores, found.is_used, rows),
            found.count.cast(DataType.FLOAT32),
        ]

    def _as_rows(self, x: Tensor, is_used: Tensor, rows: int) -> Tensor:
        """Join the axes of the detections and of their classes. Rows that are not used are 0."""
        x = x.map(lambda value, used: np.where(used, value.cast(DataType.FLOAT32), 0), is_used)
        if not self.use_regular_nms:
            x = _padded(x, 2, self.max_classes_per_detection)
        batch, detections, classes, *rest = x.shape
        return _padded(x.reshape(batch, detections * classes, *rest), 1, rows)

    def _decoded(self, encodings: Tensor, anchors: Tensor) -> Tensor:
        """Each box as top, left, bottom and right, from its offsets to its anchor."""

        def edge(shift: Any, growth: Any, centre: Any, size: Any, *constants: Any) -> Any:
            shift_scale, growth_scale, side = constants
            return shift / shift_scale * size + centre + side * np.exp(growth / growth_scale) * size

        scales = np.array([self.scale_y, self.scale_x, self.scale_h, self.scale_w], np.float32)
        # Each of the four edges reads two columns: y and height, or x and width.
        firsts, seconds = np.array([[0, 1, 0, 1], [2, 3, 2, 3]], np.int32)
        shift, *others = (x.take(at, -1) for x in (encodings, anchors) for at in (firsts, seconds))
        sides = np.array([-0.5, -0.5, 0.5, 0.5], np.float32)
        return shift.map(edge, *others, scales[firsts], scales[seconds], sides)

    def _suppressed(self, boxes: Tensor, scores: Tensor, most: int) -> list[Tensor]:
        thresholds = np.float32(self.nms_iou_threshold), np.float32(self.nms_score_threshold)
        layer = NonMaxSuppressionDescriptor(most, keep_at_score_threshold=True)
        return boxes.network.add_layer(layer, boxes, scores, *thresholds)

    def _fast(self, boxes: Tensor, scores: Tensor) -> _Detections:
        """Suppress by each box's best score, and give each kept box its best classes."""
        network, most = boxes.network, self.max_detections
        kept, _, counts = self._suppressed(boxes, scores.max(2)[:, None], most)
        ranking = TopKDescriptor(min(self.max_classes_per_detection, self.num_classes))
        best, labels = network.add_layer(ranking, scores.apply(GatherDescriptor(1, 1), kept[:, 0]))
        is_used = positions(network, most) < counts
        return _Detections(kept[:, 0], labels, best, is_used[..., None], counts[:, 0])

    def _regular(self, boxes: Tensor, scores: Tensor) -> _Detections:
        """Suppress within each class, and give the best boxes of all."""
        network, batch = boxes.network, boxes.shape[0]
        each = smallest(self.detections_per_class, self.max_detections, boxes.shape[1])
        kept, kept_scores, counts = self._suppressed(boxes, scores.transpose(0, 2, 1), each)
        is_kept = positions(network, each) < counts[..., None]
        # In rising order a NaN comes after every number.
        costs = kept_scores.map(lambda score, is_kept: np.where(is_kept, -score, np.nan), is_kept)
        places = self.num_classes * each
        ranking = TopKDescriptor(smallest(self.max_detections, places), largest=False)
        costs, at = network.add_layer(ranking, costs.reshape(batch, places))
        chosen = kept.reshape(batch, places).apply(GatherDescriptor(1, 1), at)
        count = counts.sum(1).map(lambda total: np.minimum(total, self.max_detections))
        costs = costs[..., None]
        return _Detections(chosen, at[..., None] // each, -costs, costs == costs, count)


@attrs.frozen(eq=False)
class _Detections:
    #: The boxes' indices (batch, detections).
    boxes: Tensor
    #: These three broadcast to (batch, detections, classes of each).
    labels: Tensor
    scores: Tensor
    is_used: Tensor
    #: (batch,)
    count: Tensor


def _padded(x: Tensor, axis: int, size: int) -> Tensor:
    """The tensor with zeros added, so that it has this size along the axis."""
    if same(x.shape[axis], size):
        return x
    padding = [(0, size - x.shape[axis] if each == axis else 0) for each in range(x.rank)]
    return x.apply(PadDescriptor(tuple(padding)))
