"""NonMaxSuppression, on scenes that are worked out by hand, and against a loop in plain Python."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy.layers import NonMaxSuppressionDescriptor as Layer
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import Operand, literal, random
from armpy_layer_tests.scenarios import invalid

_TYPES = ("int32", "float32", "int32")
#: Box 1 overlaps box 0 by exactly 1/2, and has its corners swapped. Box 2 is empty, and box 4 has a
#: NaN. Box 3 lies apart.
_BOXES = [[0, 0, 4, 4], [2, 4, 0, 0], [1, 1, 1, 3], [7, 7, 8, 8], [0, 0, math.nan, 4]]
_SCORES = [0.875, 0.75, 0.625, 0.5, 0.25]

#: The fields, the scores, the thresholds and the boxes that are kept.
_SCENES: dict[str, tuple[dict[str, Any], list[float], list[float], list[int]]] = {
    "overlap-at-threshold": ({}, _SCORES, [0.5, 0], [0, 1, 2, 3, 4]),
    "overlap-above-threshold": ({}, _SCORES, [0.4999, 0], [0, 2, 3, 4]),
    "score-at-threshold": ({}, _SCORES, [0, 0.5], [0, 2]),
    "thresholds-the-other-way": (
        {"drop_at_overlap_threshold": True, "keep_at_score_threshold": True},
        _SCORES,
        [0.5, 0.5],
        [0, 2, 3],
    ),
    "two-at-most": ({"max_boxes": 2}, _SCORES, [0, 0], [0, 2]),
    "none-at-most": ({"max_boxes": 0}, _SCORES, [0, 0], []),
    "nothing-found": ({}, _SCORES, [0, 1], []),
    "ties": ({}, [-0.0, 0.0, 0.5, 0.0, 0.5], [0, -1], [2, 4, 0, 3]),
    "nan-score": ({}, [math.nan, -2, -math.inf, math.inf, -1], [0, -math.inf], [3, 4, 1]),
    "no-score-threshold": ({}, [math.nan, -2, -math.inf, math.inf, -1], [0], [3, 4, 1, 2]),
}


def _scenes() -> Iterator[LayerCase]:
    for name, (fields, scores, thresholds, kept) in _SCENES.items():
        layer = Layer(**{"max_boxes": 7, **fields})
        unused = [0] * (layer.max_boxes - len(kept))
        expected = [[kept + unused]], [[[scores[box] for box in kept] + unused]], [[len(kept)]]
        inputs = [literal(x, "float32") for x in ([_BOXES], [[scores]], *thresholds)]
        yield LayerCase(name, layer, inputs, expected, _TYPES, exact=True)


def _overlap(layer: Layer, a: list[float], b: list[float]) -> float:
    def spans(box: list[float]) -> list[list[float]]:
        pairs = zip(box[:2], box[2:], strict=True)
        return [[p - q / 2, p + q / 2] if layer.centered else sorted([p, q]) for p, q in pairs]

    pairs = zip(spans(a), spans(b), strict=True)
    shared = math.prod(max(min(p[1], q[1]) - max(p[0], q[0]), 0) for p, q in pairs)
    areas = sum(math.prod(high - low for low, high in spans(box)) for box in (a, b))
    return shared and shared / (areas - shared)


def suppressed(layer: Layer, boxes: Array, scores: Array, *settings: Array) -> tuple[Array, ...]:
    most_overlap, least_score, sigma = [*map(float, settings), 0][:3]
    kept = np.zeros((2, *scores.shape[:2], layer.max_boxes))
    counts = np.zeros(scores.shape[:2], int)
    for line in np.ndindex(counts.shape):
        corners, given = boxes[line[0]].tolist(), scores[line].tolist()
        waiting = {box: score for box, score in enumerate(given) if score > least_score}
        while waiting and counts[line] < layer.max_boxes:
            _, _, best = max((min(score, given[box]), -box, box) for box, score in waiting.items())
            kept[:, *line, counts[line]] = best, waiting.pop(best)
            counts[line] += 1
            for box in list(waiting):
                overlap = _overlap(layer, corners[best], corners[box])
                waiting[box] *= math.exp(-(overlap**2) / (2 * sigma)) if sigma else 1
                if overlap > most_overlap or waiting[box] <= least_score:
                    del waiting[box]
    return *kept, counts


def crowd(name: str, layer: Layer, shape: tuple[int, int, int], *settings: float) -> LayerCase:
    """Random boxes, with scores of this shape from -1 to 1."""
    boxes = random((shape[0], shape[2], 4), within=(0, 1))
    inputs: list[Operand] = [boxes, random(shape, within=(-1, 1))]
    inputs += [literal(each, "float32") for each in settings]
    return LayerCase(name, layer, inputs, partial(suppressed, layer), _TYPES)


def cases() -> Iterator[LayerCase]:
    yield from _scenes()
    yield crowd("crowd", Layer(301), (2, 3, 301), 0.3, -0.5)
    yield crowd("few-of-many", Layer(9), (1, 21, 2003), 0.5, 0.99)
    yield crowd("centered", Layer(40, centered=True), (1, 2, 150), 0.3, 0)
    yield crowd("soft", Layer(40), (1, 2, 150), 0.7, 0.1, 0.5)
    yield crowd("soft-negative-scores", Layer(20), (1, 1, 20), 0.7, -2, 0.5)
    yield crowd("sigma-of-zero", Layer(40), (1, 1, 150), 0.3, 0.1, 0)
    yield crowd("no-boxes", Layer(3), (1, 2, 0), 0.5, 0)
    halves = [literal(x, "float16") for x in ([_BOXES], [[_SCORES]], 0.25, 0.5)]
    yield LayerCase("half", Layer(2), halves, ([[[0, 2]]], [[[0.875, 0.625]]], [[2]]), _TYPES)
    yield invalid("must have the shapes", Layer(3), (1, 5, 4), (1, 5, 2), ())
    yield invalid("is one value", Layer(3), (1, 5, 4), (1, 2, 5), (2,))
    yield invalid("cannot be negative", partial(Layer, -1), (1, 5, 4))
