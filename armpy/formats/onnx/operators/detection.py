"""What detectors do inside their graphs: suppressing boxes, and pooling the regions within them."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from armpy import layers
from armpy.formats.common.arguments import integers, require, single
from armpy.formats.common.selection import read_count
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.network import Tensor
from armpy.sizes import largest, planned_empty, smallest
from armpy.tensor import DataType, TensorInfo


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_boxes: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    network = boxes.network
    require(scores.rank == 3, f"the scores are (batch, classes, boxes), not {scores.info}")
    [most] = integers(max_boxes, "max_output_boxes_per_class", 1, default=[0], guess=[100])
    overlap = network.to_tensor(np.float32(0)) if iou_threshold is None else single(iou_threshold)
    require(not overlap.constant or 0 <= overlap.value <= 1, "iou_threshold must be from 0 to 1")
    thresholds = [overlap] if score_threshold is None else [overlap, single(score_threshold)]
    # Exporters often write the largest int64 for "no limit".
    most = smallest(largest(most, 0), scores.shape[2])
    layer = layers.NonMaxSuppressionDescriptor(most, centered=bool(center_point_box))
    kept, _, counts = network.add_layer(layer, boxes, scores, *thresholds)
    return _listed(kept, counts)


def _listed(kept: Tensor, counts: Tensor) -> Tensor:
    """A row of image, class and box for each kept box, in that order."""
    network = kept.network
    total = 0 if planned_empty(kept.shape) else read_count(counts.sum(), kept.size)
    if planned_empty([total]):
        return network.fill(TensorInfo((0, 3), DataType.INT64), 0)
    # A line is one class of one image. A row belongs to the last line that starts at or before it.
    starts = counts.reshape(counts.size).apply(layers.CumSumDescriptor(exclusive=True))
    zeros = network.fill(TensorInfo((total + 1,), DataType.INT32), 0)
    ones = network.fill(starts.info, 1)
    started = zeros.apply(layers.ScatterNdDescriptor("add"), starts[:, None], ones)
    lines = started.apply(layers.CumSumDescriptor())[:total] - 1
    most = kept.shape[2]
    places = lines.map(lambda line, start, index: line * most + index - start, starts.take(lines))
    boxes = kept.reshape(kept.size, 1).take(places)

    def entry(line: Any, box: Any, column: Any) -> Any:
        image, label = line // kept.shape[1], line % kept.shape[1]
        return np.where(column == 0, image, np.where(column == 1, label, box)).cast(DataType.INT64)

    return lines[:, None].map(entry, boxes, np.arange(3, dtype=np.int32))


@operator("RoiAlign")
def roi_align(
    node: NodeContext,
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    require(x.rank == 4, f"{rois.info} and {batch_indices.info} are not regions of {x.info}")
    layer = layers.RoiAlignDescriptor(
        (output_height, output_width),
        spatial_scale,
        sampling_ratio,
        half_pixel=node.opset >= 16 and coordinate_transformation_mode == "half_pixel",
        maximum=mode == "max",
    )
    return x.transpose(0, 2, 3, 1).apply(layer, rois, batch_indices).transpose(0, 3, 1, 2)
