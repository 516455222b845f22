"""The NonMaxSuppression layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.sizes import planned_empty
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class NonMaxSuppressionDescriptor(RealValuedDescriptor):
    """Keeps the best boxes of each image and class, but for those that overlap a better kept one.

    The inputs are real numbers of at most 32 bits, and the last two are optional:

    - The boxes (batch, boxes, 4), as two opposite corners.
    - The scores (batch, classes, boxes). Of equal scores, the earlier box's is the better.
    - The overlap threshold, one value. A box is dropped if its intersection with a kept one, over
      their union, is above this. An empty box overlaps nothing, and nor does one with a NaN.
    - The score threshold, one value. A box is dropped unless its score is above this, which a NaN
      never is. Without a threshold, a NaN ranks as minus infinity.
    - Sigma, one value. If it is above 0, suppression is soft: each kept box multiplies the scores
      of those that remain by `exp(-overlap**2 / (2 * sigma))`. A negative score rises, but keeps
      its rank.

    The outputs are the kept boxes' int32 indices (batch, classes, `max_boxes`), best first, their
    float32 scores in the same shape, and their int32 number (batch, classes). Unused places are 0.

    Attributes:
        max_boxes: The most boxes to keep for each image and class.
        centered: A box is given as its centre and then its size, in the same order of axes.
        drop_at_overlap_threshold: Also drop a box whose overlap equals the threshold.
        keep_at_score_threshold: Also consider a box whose score equals the threshold.

    Raises:
        InvalidLayerError: If `max_boxes` is negative, or the inputs do not fit.

    Examples:
        >>> boxes = np.float32([[[0, 0, 4, 4], [0, 1, 4, 5], [6, 6, 9, 9]]])
        >>> scores, overlap = np.float32([[[0.5, 0.9, 0.7]]]), np.float32(0.5)
        >>> layer = armpy.layers.NonMaxSuppressionDescriptor(max_boxes=3)
        >>> kept, _, count = armpy.run_layer(layer, boxes, scores, overlap, backend="CpuRef")
        >>> kept.tolist(), count.tolist()
        ([[[1, 2, 0]]], [[2]])
    """

    input_counts = (3, 5)

    max_boxes: int
    centered: bool = False
    drop_at_overlap_threshold: bool = False
    keep_at_score_threshold: bool = False

    def validate(self) -> None:
        if self.max_boxes < 0:
            raise self.error("max_boxes cannot be negative")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        boxes, scores, *settings = inputs
        for info in inputs:
            self.require_real(info)
            if info.dtype is DataType.FLOAT64:
                raise self.error(f"it takes numbers of at most 32 bits, not {info}")
        if scores.rank != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
            raise self.error(
                f"boxes {boxes} and scores {scores} must have the shapes (batch, boxes, 4) "
                "and (batch, classes, boxes)"
            )
        if any(each.size != 1 for each in settings):
            raise self.error("a threshold or sigma is one value")
        lines = scores.shape[:2]
        return [
            TensorInfo((*lines, self.max_boxes), DataType.INT32),
            TensorInfo((*lines, self.max_boxes), DataType.FLOAT32),
            TensorInfo(lines, DataType.INT32),
        ]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        is_empty = planned_empty([*inputs[1].shape, self.max_boxes])
        return super().is_basic(inputs, outputs) and not is_empty

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        if self.is_basic([each.info for each in inputs], outputs):
            return None
        return [inputs[0].network.fill(info, 0) for info in outputs]
