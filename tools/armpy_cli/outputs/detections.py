"""Recognises a detector's outputs, whose rows run over boxes and not over classes."""

from __future__ import annotations

from collections.abc import Mapping

import attrs
import numpy as np

from armpy.tensor import Array


@attrs.frozen
class Detector:
    """The names of the outputs that hold, for each box, its corners, class id and score."""

    boxes: str
    classes: str
    scores: str


def per_box_outputs(outputs: Mapping[str, Array]) -> dict[str, list[str]]:
    """For each output that may hold boxes, those that hold one number for each of its boxes."""
    return {
        name: [other for other, x in outputs.items() if x.shape in (rows, (*rows, 1))]
        for name, boxes in outputs.items()
        if boxes.ndim in (2, 3) and boxes.shape[-1] == 4
        for rows in [boxes.shape[:-1]]
    }


def find_detector(outputs: Mapping[str, Array]) -> Detector | None:
    """Find the outputs that hold a detector's boxes, class ids and scores.

    Class ids are whole numbers. If the scores are whole too, ids come first, as in TFLite.
    """

    def likeness_to_scores(name: str) -> tuple[bool, ...]:
        values = outputs[name]
        return values.dtype.kind == "f", not are_whole(values), bool((values <= 1).all())

    for boxes, names in per_box_outputs(outputs).items():
        if len(names) == 2:
            classes, scores = sorted(names, key=likeness_to_scores)
            if are_whole(outputs[classes]) and outputs[scores].dtype.kind == "f":
                return Detector(boxes, classes, scores)
    return None


def are_whole(values: Array) -> bool:
    return bool((np.isfinite(values) & (values == np.floor(values))).all())
