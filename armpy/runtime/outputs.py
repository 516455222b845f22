"""Checks the arrays into which a caller wants a run's outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from armpy.backend import IBackend, ITensorHandle
from armpy.backend.handles import HostTensorHandle
from armpy.errors import InputError
from armpy.formats import Model
from armpy.optimizer import Plan
from armpy.runtime.inputs import device_handle
from armpy.tensor import TensorInfo


def named_outputs(model: Model, out: Any) -> Mapping[str, Any]:
    """A run's `out` as a mapping, even if it was one bare array."""
    known = ", ".join(map(repr, model.outputs))
    if not isinstance(out, Mapping):
        if len(model.outputs) != 1:
            raise InputError(f"pass `out` as a dict by name; the model gives {known}")
        return dict.fromkeys(model.outputs, out)
    for name in out:
        if name not in model.outputs:
            raise InputError(f"the model has no output {name!r}; it gives {known}")
    return out


def output_handles(plan: Plan, out: Mapping[str, Any]) -> dict[str, ITensorHandle]:
    """A handle over each array, which must have exactly its output's shape and type."""
    return {
        name: _handle(f"out[{name!r}]", array, plan.network.outputs[name].info, plan.backends)
        for name, array in out.items()
    }


def _handle(what: str, array: Any, info: TensorInfo, backends: list[IBackend]) -> ITensorHandle:
    if isinstance(array, np.ndarray):
        if not array.flags.writeable:
            raise InputError(f"{what} is read-only")
        handle: ITensorHandle | None = HostTensorHandle.over(array, info)
    else:
        handle = device_handle(array, what, backends)
    if handle is None:
        raise InputError(
            f"{what} is a {type(array).__name__}, "
            "not a NumPy array or an array on the device of one of the session's backends"
        )
    if (array.shape, array.dtype) != (info.shape, info.dtype.numpy):
        raise InputError(f"{what} is {array.dtype}{list(array.shape)}, but the output is {info}")
    return handle
