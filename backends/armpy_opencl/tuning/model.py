"""Tunes a model from its file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import armpy
from armpy.formats import ModelSource, TensorSpec, read_model
from armpy.tensor import Array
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
    shapes = shapes or {}
    if unknown := [name for name in shapes if name not in parsed.inputs]:
        known = ", ".join(map(repr, parsed.inputs))
        raise armpy.InputError(f"the model has no input {unknown[0]!r}; it takes {known}")
    inputs = {name: _example(name, spec, shapes.get(name)) for name, spec in parsed.inputs.items()}
    settings = {**(options or {}), "tune": budget, **({"tuning_file": file} if file else {})}
    backend: Any = armpy.get_backend("GpuAcc", settings)
    if not backend.tuning.tuner:
        raise armpy.BackendError(f"the budget must be above 0 seconds, not {budget!r}")
    with armpy.Session(parsed, [backend, armpy.get_backend("CpuRef")]) as session:
        if not session.placement:
            session.run(inputs)
    return backend.tuning.tuner.report


def _example(name: str, spec: TensorSpec, given: Sequence[int] | None) -> Array:
    shape = spec.static_shape if given is None else tuple(given)
    if shape is None:
        raise armpy.InputError(f"input {name!r} ({spec}) has free sizes; give a shape to tune for")
    if not spec.admits(shape):
        raise armpy.InputError(f"input {name!r} is {spec}, and cannot have the shape {shape}")
    try:
        return np.ones(shape, spec.dtype.numpy)
    except (TypeError, ValueError, MemoryError) as error:
        raise armpy.InputError(f"input {name!r} cannot have the shape {shape}: {error}") from None
