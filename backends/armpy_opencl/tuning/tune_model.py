"""Tunes a model from its file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import armpy
from armpy.analysis.sample_inputs import sample_inputs
from armpy.formats import ModelSource
from armpy.formats.opening import open_model
from armpy_opencl.options import Settings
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
    """Find the fastest kernels for a model on this device, and record them for later loads.

    A tuning that runs out of time, or is interrupted, goes on from there at the next call.

    Args:
        model: Anything that `armpy.load` opens.
        shapes: The shape to tune for, by name, for each input that has free sizes. It may also
            override a declared size.
        budget: About how many seconds to spend.
        file: The tuning file to add to. The default is the one in armpy's cache folder, which
            every load reads.
        options: GpuAcc's options. Results hold for one device, target, schedule and precision.

    Returns:
        What was tried and chosen for each layer.

    Raises:
        BackendError: There is no OpenCL device, the budget or an option is wrong, an option
            contradicts `budget` or `file`, or the file cannot be written.
        ArmpyError: The model cannot be read, or does not take these shapes.
    """
    given = Settings.of(options or {})
    if given.tune and given.tune != budget:
        raise armpy.BackendError("give tune() its seconds as `budget`, not as the option tune")
    if file and given.tuning_file and given.tuning_file != Path(file):
        raise armpy.BackendError("`file` and the option tuning_file name different files")
    parsed = open_model(model, shapes)
    inputs = sample_inputs(parsed, shapes=shapes)
    settings = {**(options or {}), "tune": budget, **({"tuning_file": file} if file else {})}
    backend: Any = armpy.get_backend("GpuAcc", settings)
    if not backend.settings.tune:
        raise armpy.BackendError(f"the budget must be above 0 seconds, not {budget!r}")
    with armpy.Session(parsed, [backend, armpy.get_backend("CpuRef")]) as session:
        # Free sizes, and the bodies of branches and loops, are planned only by a run.
        is_planned = bool(session.placement)
        try:
            session.run(inputs)
        except armpy.InputError:  # the made-up values may not suit the model
            if not is_planned:
                raise
    return backend.tuning.tuner.report
