"""Recognises a detector's outputs, whose rows run over boxes and not over classes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from armpy.tensor import Array

#: A box's row has four corners, and perhaps a score, an angle, a class or an image's number.
_BOX_WIDTHS = range(4, 8)


@attrs.frozen(eq=False)
class Detections:
    """Each box's corners, class id and score, and the name of the output that holds the ids."""

    name: str
    boxes: Array
    classes: Array
    scores: Array


def _tables(outputs: Mapping[str, Array]) -> Iterator[tuple[str, Array, list[str]]]:
    """Each output whose rows may be boxes, with the outputs that hold one number for each row."""
    for name, table in outputs.items():
        if table.ndim in (2, 3) and table.shape[-1] >= min(_BOX_WIDTHS):
            shapes = table.shape[:-1], (*table.shape[:-1], 1)
            yield name, table, [other for other, x in outputs.items() if x.shape in shapes]


def outputs_about_boxes(outputs: Mapping[str, Array]) -> set[str]:
    """The outputs that seem to describe boxes, and so must not be ranked as class scores."""
    found: set[str] = set()
    for name, table, columns in _tables(outputs):
        is_narrow = table.shape[-1] in _BOX_WIDTHS
        found.update(x for x in columns if is_narrow or are_whole(outputs[x]))
        # A classifier may give its scores together with their argmax.
        is_scores = any((outputs[x].ravel() == table.argmax(-1).ravel()).all() for x in columns)
        if columns and is_narrow and table.ndim == 3 and not is_scores:
            found.add(name)
    return found


def find_detections(outputs: Mapping[str, Array]) -> Detections | None:
    """Find a detector's boxes, class ids and scores. The scores may be the boxes' fifth column.

    Class ids are whole numbers. If the scores are whole too, ids come first, as in TFLite.
    """

    def likeness_to_scores(name: str) -> tuple[bool, ...]:
        values = outputs[name]
        return values.dtype.kind == "f", not are_whole(values), bool((values <= 1).all())

    for _, table, columns in _tables(outputs):
        if table.shape[-1] == 4 and len(columns) == 2:
            ids, scores_name = sorted(columns, key=likeness_to_scores)
            scores = outputs[scores_name]
        elif len(columns) == 1 and _holds_scored_boxes(table):
            [ids], scores = columns, table[..., 4]
        else:
            continue
        if are_whole(outputs[ids]) and scores.dtype.kind == "f":
            return Detections(ids, table[..., :4], outputs[ids], scores)
    return None


def _holds_scored_boxes(table: Array) -> bool:
    """Whether each row is two corners and a score, and not five classes' probabilities."""
    if table.ndim != 3 or table.shape[-1] != 5:
        return False
    near, far, scores = table[..., :2], table[..., 2:4], table[..., 4]
    fits = (near <= far).all() and ((scores >= 0) & (scores <= 1)).all()
    return bool(fits and not (table.size and np.allclose(table.sum(-1), 1)))


def are_whole(values: Array) -> bool:
    return bool((np.isfinite(values) & (values == np.floor(values))).all())
