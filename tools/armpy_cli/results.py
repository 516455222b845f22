"""Presents outputs: the best classes of scores, and the gist of anything else."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armpy import InputError, TensorSpec
from armpy.tensor import Array
from armpy_cli import terminal
from armpy_cli.labels import Labels

_DEFAULT_TOP = 5
_SHOWN_ROWS = 8
_SHOWN_VALUES = 8


def show_results(
    outputs: Mapping[str, Array],
    specs: Mapping[str, TensorSpec],
    top: int | None,
    labels: Labels | None,
) -> None:
    wants_classes = bool(top or labels)
    class_counts = []
    for name, stored in outputs.items():
        terminal.say()
        terminal.say(f"{name}: {stored.dtype.name}{list(stored.shape)}", "bold")
        values = _real_values(stored, specs[name])
        rows = _score_rows(values, wants_classes)
        if rows is None:
            terminal.say(f"  {_summary(values)}")
            continue
        class_counts.append(rows.shape[1])
        names = labels.for_classes(rows.shape[1]) if labels else None
        _show_classes(rows, top or _DEFAULT_TOP, names)
    _check_labels(labels, class_counts)


def describe_results(
    outputs: Mapping[str, Array],
    specs: Mapping[str, TensorSpec],
    top: int | None,
    labels: Labels | None,
) -> dict[str, Any]:
    """What `show_results` prints, with every row of a batch, for JSON."""
    described, class_counts = {}, []
    for name, stored in outputs.items():
        values = _real_values(stored, specs[name])
        entry: dict[str, Any] = {"dtype": stored.dtype.name, "shape": list(stored.shape)}
        if values.size <= _SHOWN_VALUES:
            entry["values"] = list(map(_finite, values.ravel().tolist()))
        else:
            entry |= zip(("min", "max", "mean"), map(_finite, _statistics(values)), strict=True)
        if (rows := _score_rows(values, bool(top or labels))) is not None:
            class_counts.append(rows.shape[1])
            names = labels.for_classes(rows.shape[1]) if labels else None
            entry["top"] = [
                [
                    {"class": i, "score": _finite(float(row[i])), "label": names and names[i]}
                    for i in _best(row, top or _DEFAULT_TOP)
                ]
                for row in rows
            ]
        described[name] = entry
    _check_labels(labels, class_counts)
    return described


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _best(scores: Array, top: int) -> list[int]:
    return np.argsort(-scores.astype(np.float64), kind="stable")[:top].tolist()


def _statistics(values: Array) -> list[float]:
    with np.errstate(all="ignore"):
        return [x.item() for x in (values.min(), values.max(), values.mean())]


def _check_labels(labels: Labels | None, class_counts: list[int]) -> None:
    if labels and not any(map(labels.for_classes, class_counts)):
        classes = " or ".join(map(str, class_counts)) or "no"
        raise InputError(
            f"{labels.path} has {len(labels.names)} labels, but the model scores {classes} classes"
        )


def _real_values(stored: Array, spec: TensorSpec) -> Array:
    if quantization := spec.quantization:
        steps = stored.astype(np.float64) - quantization.zero_points(stored.ndim)
        return steps * quantization.scales(stored.ndim)
    return stored.astype(np.float64) if spec.dtype.is_float else stored


def _score_rows(values: Array, wants_classes: bool) -> Array | None:
    """The output as a row of class scores for each item, if it can be read so."""
    rows = values.squeeze()
    if not rows.size:
        return None
    if wants_classes:
        return np.atleast_2d(rows) if rows.ndim in (1, 2) else None
    looks_like_scores = rows.ndim == 1 and rows.size > _SHOWN_VALUES and rows.dtype.kind == "f"
    return rows[None] if looks_like_scores else None


def _show_classes(rows: Array, top: int, names: Sequence[str] | None) -> None:
    for item, scores in enumerate(rows[:_SHOWN_ROWS].astype(np.float64)):
        if len(rows) > 1:
            terminal.say(f"  item {item}")
        best = _best(scores, top)
        table = [(str(i), f"{scores[i]:.4f}", names[i] if names else "") for i in best]
        terminal.say_table([("class", "score", "label" if names else ""), *table])
    if len(rows) > _SHOWN_ROWS:
        terminal.say(f"  and {len(rows) - _SHOWN_ROWS} more items")


def _summary(values: Array) -> str:
    if values.size <= _SHOWN_VALUES:
        return ", ".join(map(_number, values.ravel().tolist())) or "empty"
    low, high, mean = map(_number, _statistics(values))
    return f"from {low} to {high}, mean {mean}"


def _number(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
