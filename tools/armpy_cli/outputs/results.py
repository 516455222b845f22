"""Presents outputs: the best classes of scores, a detector's finds, and the gist of the rest."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from armpy import InputError, TensorSpec
from armpy.tensor import Array
from armpy_cli import terminal
from armpy_cli.outputs.detections import Detections, are_whole, find_detections, outputs_about_boxes
from armpy_cli.outputs.labels import Labels

_DEFAULT_TOP = 5
_SHOWN_ROWS = 8
_SHOWN_VALUES = 8


@attrs.frozen
class _Choice:
    """One of an item's best classes or detections."""

    class_id: int
    score: float
    label: str | None
    box: Sequence[float] = ()


#: The choices of each item of a batch, the best first.
_Ranking = list[list[_Choice]]


class Results:
    """One run's outputs, prepared for display. It refuses `top` or `labels` that cannot apply."""

    def __init__(
        self,
        outputs: Mapping[str, Array],
        specs: Mapping[str, TensorSpec],
        top: int | None = None,
        labels: Labels | None = None,
    ) -> None:
        self._stored = outputs
        self._values = {name: _real_values(x, specs[name]) for name, x in outputs.items()}
        #: Rankings by output. Detections go under the output that holds their class ids.
        self._classes: dict[str, _Ranking] = {}
        self._detections: dict[str, _Ranking] = {}
        count, is_asked = top or _DEFAULT_TOP, bool(top or labels)
        if found := find_detections(self._values):
            self._detections[found.name] = _best_detections(found, count, labels)
            return
        scores = _score_outputs(self._values, specs, is_asked)
        names = labels.for_outputs([x.shape[1] for x in scores.values()]) if labels else {}
        if top and not scores:
            raise InputError("--top cannot apply: no output is a row of class scores")
        for name, rows in scores.items():
            self._classes[name] = [_best(row, count, names.get(row.size)) for row in rows]

    def show(self) -> None:
        for name, stored in self._stored.items():
            terminal.say()
            terminal.say(f"{name}: {stored.dtype.name}{list(stored.shape)}", "bold")
            if name in self._classes:
                _show_ranking(self._classes[name])
            else:
                terminal.say(f"  {_summary(self._values[name])}")
        for ranking in self._detections.values():
            terminal.say()
            terminal.say("Best detections:", "bold")
            _show_ranking(ranking)

    def describe(self) -> dict[str, Any]:
        """What `show` prints, with every item of a batch, for JSON."""
        described = {}
        for name, stored in self._stored.items():
            values = self._values[name]
            entry: dict[str, Any] = {"dtype": stored.dtype.name, "shape": list(stored.shape)}
            if values.size <= _SHOWN_VALUES:
                entry["values"] = list(map(_finite, values.ravel().tolist()))
            else:
                entry |= zip(("min", "max", "mean"), map(_finite, _statistics(values)), strict=True)
            for key, rankings in (("top", self._classes), ("detections", self._detections)):
                if name in rankings:
                    entry[key] = [list(map(_describe, item)) for item in rankings[name]]
            described[name] = entry
        return described


def _real_values(stored: Array, spec: TensorSpec) -> Array:
    if quantization := spec.quantization:
        steps = stored.astype(np.float64) - quantization.zero_points(stored.ndim)
        return steps * quantization.scales(stored.ndim)
    return stored.astype(np.float64) if spec.dtype.is_float else stored


def _score_outputs(
    outputs: Mapping[str, Array], specs: Mapping[str, TensorSpec], is_asked: bool
) -> dict[str, Array]:
    """The outputs that can be read as a row of class scores for each item, in that shape."""
    per_box = outputs_about_boxes(outputs)
    found = {}
    for name, values in outputs.items():
        rows = np.atleast_2d(values.squeeze())
        is_one_for_each_item = values.ndim > 1 and values.size == len(values)
        # ONNX's quantised scores are plain bytes, but wider integers are indices or counts.
        is_real = values.dtype.kind == "f" or (values.dtype.kind in "iu" and values.itemsize <= 2)
        if rows.ndim > 2 or rows.size <= 1 or is_one_for_each_item or not is_real:
            continue
        if name not in per_box and (is_asked or _looks_like_scores(rows, specs[name])):
            found[name] = rows
    return found


def _looks_like_scores(rows: Array, spec: TensorSpec) -> bool:
    if len(rows) > 1 or rows.size <= _SHOWN_VALUES or rows.dtype.kind != "f":
        return False
    # Whole numbers are usually ids. A single 1 among zeros is a classifier that is certain.
    return bool(spec.quantization or not are_whole(rows) or np.abs(rows).sum() == 1)


def _order(scores: Array) -> list[int]:
    return np.argsort(-scores.astype(np.float64), kind="stable").tolist()


def _best(scores: Array, count: int, names: Sequence[str] | None) -> list[_Choice]:
    best = _order(scores)[:count]
    return [_Choice(i, float(scores[i]), names[i] if names else None) for i in best]


def _best_detections(found: Detections, count: int, labels: Labels | None) -> _Ranking:
    boxes = found.boxes if found.boxes.ndim == 3 else found.boxes[None]
    items, size, _ = boxes.shape
    all_ids = found.classes.astype(np.int64).reshape(items, size).tolist()
    all_scores = found.scores.reshape(items, size)
    ranking = []
    for corners, ids, scores in zip(boxes.tolist(), all_ids, all_scores, strict=True):
        used = [i for i in _order(scores) if scores[i] and ids[i] >= 0]  # the rest is padding
        names = {i: labels.for_id(ids[i]) if labels else None for i in used}
        ranking.append([_Choice(ids[i], scores[i], names[i], corners[i]) for i in used[:count]])
    return ranking


def _show_ranking(ranking: _Ranking) -> None:
    for item, choices in enumerate(ranking[:_SHOWN_ROWS]):
        if len(ranking) > 1:
            terminal.say(f"  item {item}")
        if not choices:
            terminal.say("  none")
            continue
        box_heading = ["box"] if choices[0].box else []
        heading = ["class", "score", *box_heading, "" if choices[0].label is None else "label"]
        terminal.say_table([heading, *map(_cells, choices)])
    if len(ranking) > _SHOWN_ROWS:
        terminal.say(f"  and {len(ranking) - _SHOWN_ROWS} more items")


def _cells(choice: _Choice) -> list[str]:
    box = [" ".join(f"{corner:.3f}" for corner in choice.box)] if choice.box else []
    return [str(choice.class_id), f"{choice.score:.4f}", *box, choice.label or ""]


def _describe(choice: _Choice) -> dict[str, Any]:
    box = {"box": list(map(_finite, choice.box))} if choice.box else {}
    return {"class": choice.class_id, "score": _finite(choice.score), "label": choice.label, **box}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _statistics(values: Array) -> list[float]:
    with np.errstate(all="ignore"):
        return [x.item() for x in (values.min(), values.max(), values.mean())]


def _summary(values: Array) -> str:
    if values.size <= _SHOWN_VALUES:
        return ", ".join(map(_number, values.ravel().tolist())) or "empty"
    low, high, mean = map(_number, _statistics(values))
    return f"from {low} to {high}, mean {mean}"


def _number(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
