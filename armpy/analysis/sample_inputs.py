"""Makes up inputs for a model, the same ones every time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armpy.errors import InputError
from armpy.formats import Model, TensorSpec
from armpy.runtime.inputs import checked_inputs, named_inputs
from armpy.tensor import Array


def sample_inputs(
    model: Model, given: Any = None, shapes: Mapping[str, Sequence[int]] | None = None
) -> dict[str, Array]:
    """The given inputs, checked, and the rest made up. Those with free sizes need `shapes`."""
    arrays = dict(named_inputs(model, given))
    known = {name if name in model.inputs else model.input_aliases.get(name) for name in arrays}
    shapes = shapes or {}
    for name in shapes:
        if name not in model.inputs:
            listing = ", ".join(map(repr, model.inputs))
            raise InputError(f"the model has no input {name!r}; it takes {listing}")
        if name in known:
            raise InputError(f"input {name!r} is given both values and a shape")
    random = np.random.default_rng(0)
    for name, spec in model.inputs.items():
        if name not in known:
            shape = shapes.get(name, model.example_shapes.get(name))
            arrays[name] = _made_up(name, spec, shape, random)
    return checked_inputs(model, arrays)


def _made_up(
    name: str, spec: TensorSpec, given: Sequence[int] | None, random: np.random.Generator
) -> Array:
    shape = spec.static_shape if given is None else tuple(given)
    if shape is None:
        example = ",".join(str(s) if isinstance(s, int) else "N" for s in spec.shape or "??")
        raise InputError(
            f"input {name!r} ({spec}) has free sizes; give a shape, as in --shape {name}={example}"
        )
    if not spec.admits(shape):
        raise InputError(f"input {name!r} is {spec}, and cannot have the shape {shape}")
    dtype = spec.dtype.numpy
    try:
        if spec.dtype.is_float:
            return np.asarray(random.random(shape, np.float32), dtype)
        if dtype.kind in "iu" and (spec.quantization or dtype.itemsize == 1):
            limits = np.iinfo(dtype)
            return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        return np.ones(shape, dtype)  # valid as an index, a count or a mask
    except (TypeError, ValueError, MemoryError) as error:
        raise InputError(f"input {name!r} cannot have the shape {shape}: {error}") from None
