"""Non-maximum suppression."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from armpy import TensorInfo
from armpy.layers import NonMaxSuppressionDescriptor as Layer
from armpy.tensor import Array


def non_max_suppression(
    layer: Layer, output: TensorInfo, boxes: Array, scores: Array, *settings: Array
) -> tuple[Array, ...]:
    """Returns the kept boxes' indices, their scores and their number."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if layer.centered:
        corners = np.concatenate([first - second / 2, first + second / 2], -1)
    else:
        corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
    indices, kept_scores = np.zeros(output.shape, np.int32), np.zeros(output.shape, np.float32)
    counts = np.zeros(output.shape[:2], np.int32)
    for line in np.ndindex(counts.shape):
        kept = kept_boxes(layer, corners[line[0]], scores[line], *(x.flat[0] for x in settings))
        for place, (box, score) in enumerate(kept):
            indices[line][place], kept_scores[line][place], counts[line] = box, score, place + 1
    return indices, kept_scores, counts


def kept_boxes(
    layer: Layer,
    corners: Array,
    scores: Array,
    overlap_threshold: np.float32,
    score_threshold: np.float32 | None = None,
    sigma: np.float32 | float = 0,
) -> Iterator[tuple[int, np.float32]]:
    """The index and the score of each box that one class keeps, best first."""
    is_enough = np.greater_equal if layer.keep_at_score_threshold else np.greater
    is_too_much = np.greater_equal if layer.drop_at_overlap_threshold else np.greater

    def without_limit() -> Iterator[tuple[int, np.float32]]:
        waiting, decayed = np.arange(len(scores)), scores.copy()
        while True:
            if score_threshold is not None:
                waiting = waiting[is_enough(decayed[waiting], score_threshold)]
            if not len(waiting):
                return
            ranks = np.fmax(np.minimum(scores[waiting], decayed[waiting]), -np.inf)
            best = waiting[ranks.argmax()]
            yield best, decayed[best]
            overlaps = _overlaps(corners[best], corners[waiting])
            if sigma > 0:
                decayed[waiting] *= np.exp(-0.5 / sigma * overlaps * overlaps)
            waiting = waiting[(waiting != best) & ~is_too_much(overlaps, overlap_threshold)]

    return islice(without_limit(), layer.max_boxes)


def _overlaps(box: Array, others: Array) -> Array:
    """The intersection over the union, or 0 where that is no number."""
    sides = np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2])
    shared = np.maximum(sides, 0).prod(-1)
    areas = (others[:, 2:] - others[:, :2]).prod(-1)
    return np.fmax(shared / ((box[2:] - box[:2]).prod() + areas - shared), 0)
