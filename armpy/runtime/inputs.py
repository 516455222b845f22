"""Checks what a caller passes to a run against what the model declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from armpy.backend import IBackend, ITensorHandle
from armpy.backend.arrays import as_array, conform
from armpy.errors import InputError
from armpy.formats import Model, TensorSpec
from armpy.layers.control.values import OPTIONAL
from armpy.runtime.values import DeviceValue, HostList, Value
from armpy.tensor import Array


def device_handle(values: Any, what: str, backends: Sequence[IBackend]) -> ITensorHandle | None:
    """A handle over `values`, if they lie on the device of one of the backends."""
    if not isinstance(values, np.ndarray):
        for backend in backends:
            if handle := backend.create_tensor_handle_factory().wrap_array(values, what):
                return handle
    return None


class InputSignature:
    """The names, shapes and types of inputs that passed the checks, to recognise such quickly."""

    def __init__(self, model: Model, arrays: Mapping[str, Value]) -> None:
        self._expected = [(k, x.shape, x.dtype, spec_of(model, k)) for k, x in arrays.items()]
        #: A Boolean array always needs checking, because its bytes may be other than 0 and 1.
        self._needs_checks = any(
            each.dtype.kind == "b" or isinstance(each, HostList) for each in arrays.values()
        )

    def match(self, given: Mapping[str, Any]) -> dict[str, Array] | None:
        """The inputs by name if they can be used as they are, and None if they need checking."""
        if self._needs_checks or len(given) != len(self._expected):
            return None
        for name, shape, dtype, spec in self._expected:
            array = given.get(name)
            if (
                type(array) is not np.ndarray
                or (array.shape != shape and not spec.admits(array.shape))
                or (array.dtype is not dtype and array.dtype != dtype)
                or not array.flags.c_contiguous
            ):
                return None
        return dict(given)


def is_mapping(given: Any) -> bool:
    """Asks first for the usual types, because the check for an abstract class is slow."""
    return type(given) is dict or (type(given) is not np.ndarray and isinstance(given, Mapping))


def named_inputs(model: Model, given: Any) -> Mapping[str, Any]:
    """What a run was given, as a mapping, even if it was one bare array or nothing."""
    if is_mapping(given):
        return given
    if given is None:
        return {}
    if len(model.inputs) != 1:
        raise InputError(f"pass a dict of inputs by name; the model takes {_listing(model)}")
    [name] = model.inputs
    return {name: given}


def checked_inputs(
    model: Model, given: Mapping[str, Any], backends: Sequence[IBackend] = ()
) -> dict[str, Any]:
    """Values of the declared types, under the model's own names."""
    arrays: dict[str, Value] = {}
    for key, values in given.items():
        name = model.own_name(key)
        if name is None:
            raise InputError(f"the model has no input {key!r}; it takes {_listing(model)}")
        if name in arrays:
            raise InputError(f"input {name!r} is given twice, once as {key!r}")
        arrays[name] = checked_input(model, name, values, backends)
    for name, spec in model.inputs.items():
        if name not in arrays and OPTIONAL in spec.containers:
            arrays[name] = HostList.of((), spec.dtype.numpy, spec.containers)
        elif name not in arrays:
            raise InputError(f"input {name!r} is missing; {spec} is expected")
    return arrays


def checked_input(model: Model, name: str, values: Any, backends: Sequence[IBackend] = ()) -> Value:
    spec, what = spec_of(model, name), f"input {name!r}"
    if spec.containers:
        return _checked_list(name, what, values, spec)
    return _checked(name, what, values, spec, backends)


def spec_of(model: Model, name: str) -> TensorSpec:
    return model.inputs.get(name) or model.optional_inputs[name]


def _checked_list(name: str, what: str, given: Any, spec: TensorSpec) -> HostList:
    if isinstance(given, HostList):  # this function has made it
        return given
    if spec.containers[0] == OPTIONAL:
        parts = [] if given is None else [(what, given)]
    elif isinstance(given, list | tuple):
        parts = [(f"item {at} of {what}", each) for at, each in enumerate(given)]
    else:
        raise InputError(f"{what} is a {spec}, so pass a list, not a {type(given).__name__}")
    inner = attrs.evolve(spec, containers=spec.containers[1:])
    check: Any = _checked_list if inner.containers else _checked
    items = [check(name, part, values, inner) for part, values in parts]
    return HostList.of(items, spec.dtype.numpy, spec.containers)


def _checked(
    name: str, what: str, values: Any, spec: TensorSpec, backends: Sequence[IBackend] = ()
) -> Value:
    array: Value
    if handle := device_handle(values, what, backends):
        array = DeviceValue.of(handle)
        if handle.info.dtype is not spec.dtype:
            raise InputError(f"{what} has type {array.dtype} on its device, but {spec} is expected")
    elif spec.quantization and "float" in as_array(values, what).dtype.name:
        raise InputError(
            f"{what} holds floats, but {spec} is expected; "
            f"convert them with armpy.quantize(values, session.inputs[{name!r}])"
        )
    else:
        array = conform(values, spec.dtype, what)
    if array.shape != spec.shape and not spec.admits(array.shape):
        raise InputError(
            f"{what} has shape {array.shape}, but {spec.shape} is expected"
            + _shape_hint(array.shape, spec)
        )
    return array


def _shape_hint(shape: tuple[int, ...], spec: TensorSpec) -> str:
    if spec.admits((1, *shape)):
        return "; add a batch axis"
    if len(shape) > 2 and spec.admits((shape[0], shape[-1], *shape[1:-1])):
        return "; the model wants its channels first, so transpose the array"
    if len(shape) > 2 and spec.admits((shape[0], *shape[2:], shape[1])):
        return "; the model wants its channels last, so transpose the array"
    if len(shape) == 3 and (hint := _shape_hint((1, *shape), spec)):
        return f"{hint}, and add a batch axis"
    if spec.admits(shape[::-1]):
        return "; transpose the array"
    return ""


def _listing(model: Model) -> str:
    return ", ".join(f"{name!r} ({spec})" for name, spec in model.inputs.items()) or "no inputs"
