"""Saves a model file without running it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import numpy.typing as npt

from armpy.errors import InputError
from armpy.formats.examples import example_request
from armpy.formats.model import Model, Request, TensorSpec
from armpy.formats.opening import admit_shapes
from armpy.formats.reading import ModelSource, read_model
from armpy.formats.saved.writing import save_model
from armpy.network.driven import MOST_READ_VALUES
from armpy.tensor import Array, Shape, TensorInfo


def convert(
    source: ModelSource,
    path: str | os.PathLike[str],
    shapes: Iterable[Mapping[str, Sequence[int]]] = (),
    values: Mapping[str, npt.ArrayLike] | None = None,
) -> list[dict[str, Shape]]:
    """Save a model as a .armpy file, without running it. This needs no device.

    Free sizes stay free. If the source is itself a .armpy file and neither `shapes` nor `values` is
    given, all its networks are kept.

    Args:
        source: The model: a path, a file's bytes or a `Network`.
        path: The file to write. An older file stays until the new one is complete.
        shapes: Examples that the file must run on, each a mapping from input names to shapes. They
            are needed only for an input of unknown rank, or a model that takes few sizes. They
            may also override a declared size.
        values: Examples of the inputs that choose three or more axes, or another option that a
            network cannot leave open, by name. Each may have up to 4,096 elements.

    Returns:
        The shapes of all the inputs, for each example.

    Raises:
        InputError: A name, shape or value does not fit the model, or a needed shape is missing.
        ModelError: The model cannot be read, or the file cannot be written.
        UnsupportedError: The model needs something that armpy lacks, or an option depends on an
            input that `values` does not give.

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
    admit_shapes(model, model, shapes)
    examples = shapes or ([{}] if values else [])
    requests = [_request(model, each, values or {}) for each in examples]
    return [dict(each) for each in save_model(model, {None: requests}, path)]


def _request(
    model: Model, shapes: Mapping[str, Sequence[int]], values: Mapping[str, npt.ArrayLike]
) -> Request:
    specs = {**model.inputs, **model.optional_inputs}

    def resolved(name: str) -> str:
        found = model.own_name(name)
        if found is None:
            raise InputError(f"the model has no input {name!r}; its inputs are {list(specs)}")
        return found

    known = {resolved(n): _example_value(n, specs[resolved(n)], x) for n, x in values.items()}
    given = {resolved(name): TensorInfo(shape).shape for name, shape in shapes.items()}
    given |= {name: value.shape for name, value in known.items()}
    for name, shape in given.items():
        if not specs[name].admits(shape):
            raise InputError(f"input {name!r} is {specs[name]}, so its shape cannot be {shape}")
    return example_request(model, given, known)


def _example_value(name: str, spec: TensorSpec, value: npt.ArrayLike) -> Array:
    try:
        array = np.array(value, spec.dtype.numpy)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {name!r} is {spec}: {error}") from None
    if not spec.dtype.is_float and not np.array_equal(array, value):
        raise InputError(f"input {name!r} is {spec}, which cannot hold {value!r}")
    if array.size > MOST_READ_VALUES:
        raise InputError(f"input {name!r} has over {MOST_READ_VALUES} values")
    return array
