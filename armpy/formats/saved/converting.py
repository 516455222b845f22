"""Saves a model file for the shapes and values that a caller names, without running it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import numpy.typing as npt

from armpy.errors import InputError, UnsupportedError
from armpy.formats.model import DECIDING_INPUT_SIZE, Model, Request, TensorSpec
from armpy.formats.reading import ModelSource, read_model
from armpy.formats.saved.writing import write_networks
from armpy.network import NotConstantError
from armpy.tensor import Array, Shape, TensorInfo


def convert(
    source: ModelSource,
    path: str | os.PathLike[str],
    shapes: Iterable[Mapping[str, Sequence[int]]] = (),
    values: Mapping[str, npt.ArrayLike] | None = None,
) -> list[dict[str, Shape]]:
    """Save a model as a .armpy file, without running it. This needs no device.

    The file holds one network for each set of input shapes, and runs only on those. If the source
    is itself a .armpy file and neither `shapes` nor `values` is given, all its networks are kept.

    Args:
        source: The model: a path, a file's bytes or a `Network`.
        path: The file to write. An older file stays until the new one is complete.
        shapes: One mapping from input names to shapes for each network to save. Only inputs with
            free sizes need a shape. If only the batch size is free, it defaults to that of another
            input, or else to 1.
        values: The values of the inputs that decide a shape or a branch, by name. Each may have up
            to 64 elements, and is built into every network.

    Returns:
        The shapes of all the inputs, for each saved network.

    Raises:
        InputError: A name, shape or value does not fit the model, or a needed shape is missing.
        ModelError: The model cannot be read, or the file cannot be written.
        UnsupportedError: The model needs something that armpy lacks, or a shape or a branch
            depends on an input that `values` does not give.

    Examples:
        >>> import pathlib, tempfile
        >>> from armpy.formats.saved import convert
        >>> network = armpy.Network()
        >>> x = network.add_input("x", armpy.TensorInfo((2,)))
        >>> network.add_output("y", x + 1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "model.armpy")
        ...     convert(network, path)
        ...     armpy.load(path, "CpuRef").run(np.float32([1, 2]))["y"]
        [{'x': (2,)}]
        array([2., 3.], dtype=float32)
    """
    model, shapes = read_model(source), list(shapes)
    requests = model.saved_requests
    if shapes or values or not requests:
        requests = [_request(model, each, values or {}) for each in shapes or [{}]]
    try:
        write_networks(model, requests, path)
    except NotConstantError as error:
        small = [n for n, x in error.tensor.network.inputs.items() if x.size <= DECIDING_INPUT_SIZE]
        hint = f"; give the value of the input that decides it, among {small}" if small else ""
        raise UnsupportedError(f"{error}{hint}") from None
    return [dict(request.shapes) for request in requests]


def _request(
    model: Model, shapes: Mapping[str, Sequence[int]], values: Mapping[str, npt.ArrayLike]
) -> Request:
    specs = {**model.inputs, **model.optional_inputs}

    def resolved(name: str) -> str:
        found = model.own_name(name)
        if found is None:
            raise InputError(f"the model has no input {name!r}; its inputs are {list(specs)}")
        return found

    fixed = {resolved(n): _fixed_value(n, specs[resolved(n)], x) for n, x in values.items()}
    given = {resolved(name): TensorInfo(shape).shape for name, shape in shapes.items()}
    given |= {name: value.shape for name, value in fixed.items()}
    found = dict.fromkeys(model.inputs) | model.complete_shapes(given)
    checked = {}
    for name, shape in found.items():
        if shape is None:
            raise InputError(f"input {name!r} is {specs[name]}, with free sizes; give its shape")
        if not specs[name].admits(shape):
            raise InputError(f"input {name!r} is {specs[name]}, so its shape cannot be {shape}")
        checked[name] = shape
    return Request(checked, fixed)


def _fixed_value(name: str, spec: TensorSpec, value: npt.ArrayLike) -> Array:
    try:
        array = np.array(value, spec.dtype.numpy)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {name!r} is {spec}: {error}") from None
    if not spec.dtype.is_float and not np.array_equal(array, value):
        raise InputError(f"input {name!r} is {spec}, which cannot hold {value!r}")
    if array.size > DECIDING_INPUT_SIZE:
        raise InputError(f"input {name!r} has over {DECIDING_INPUT_SIZE} values to fix")
    return array
