"""Turns `-i [NAME=]FILE` arguments into arrays by input name."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from armpy import InputError, TensorSpec
from armpy.tensor import Array
from armpy_cli.images import ImageRecipe, image_to_array


def read_inputs(
    arguments: Sequence[str], specs: Mapping[str, TensorSpec], recipe: ImageRecipe
) -> dict[str, Array]:
    """Files without a name go to the remaining inputs, in the model's order."""
    pairs = [_split(argument, specs) for argument in arguments]
    named = {name for name, _ in pairs}
    remaining = (name for name in specs if name not in named)
    arrays = {}
    for given_name, file in pairs:
        name = next(remaining, None) if given_name is None else given_name
        if name is None:
            raise InputError(f"no input is left for {file}; the model takes {_listing(specs)}")
        if name in arrays:
            raise InputError(f"input {name!r} is given twice")
        try:
            arrays[name] = _read(Path(file).expanduser(), name, specs, recipe)
        except InputError as error:
            raise InputError(f"input {name!r}: {file}: {error}") from None
    return arrays


def _split(argument: str, specs: Mapping[str, TensorSpec]) -> tuple[str | None, str]:
    """The name and the file, either of which may hold an equals sign."""
    for name in sorted(specs, key=len, reverse=True):
        if argument.startswith(f"{name}="):
            return name, argument[len(name) + 1 :]
    if "=" not in argument or os.path.lexists(argument):
        return None, argument
    name, _, file = argument.partition("=")
    return name, file


def _read(path: Path, name: str, specs: Mapping[str, TensorSpec], recipe: ImageRecipe) -> Array:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        try:
            return np.load(io.BytesIO(content), allow_pickle=False)
        except (ValueError, EOFError, MemoryError, SyntaxError, TokenError) as error:
            raise InputError(f"cannot read the array: {error}") from None
    if name not in specs and len(specs) != 1:
        raise InputError(f"the model has no such input; it takes {_listing(specs)}")
    # A sole input may go by its signature's name, which the session checks.
    return image_to_array(content, specs.get(name) or next(iter(specs.values())), recipe)


def _listing(specs: Mapping[str, TensorSpec]) -> str:
    return ", ".join(f"{name!r} ({spec})" for name, spec in specs.items()) or "no inputs"
