"""Tunes a model from its file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import armpy
from armpy.analysis.sample_inputs import sample_inputs
from armpy.formats import ModelSource, read_model
from armpy_opencl.tuning.report import TuningReport

DEFAULT_BUDGET = 60.0


def tune(
    model: ModelSource,
    shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    budget: float = DEFAULT_BUDGET,
    file: str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> TuningReport:
    """Tune a model on GpuAcc for about `budget` seconds, and record the results in `file`.

    `shapes` gives the shape of each input that has free sizes. `options` are GpuAcc's.
    """
    parsed = read_model(model)
    inputs = sample_inputs(parsed, shapes=shapes)
    settings = {**(options or {}), "tune": budget, **({"tuning_file": file} if file else {})}
    backend: Any = armpy.get_backend("GpuAcc", settings)
    if not backend.settings.tune:
        raise armpy.BackendError(f"the budget must be above 0 seconds, not {budget!r}")
    with armpy.Session(parsed, [backend, armpy.get_backend("CpuRef")]) as session:
        if not session.placement:
            session.run(inputs)
    return backend.tuning.tuner.report
