"""Makes up inputs for a model, the same ones every time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np

from armpy.errors import InputError
from armpy.formats import Model, TensorSpec
from armpy.layers.control.values import SEQUENCE
from armpy.runtime.inputs import checked_inputs, named_inputs
from armpy.tensor import Array, Shape

_SEQUENCE_LENGTH = 3


class MissingShapeError(InputError):
    """An input has free sizes, and neither values nor a shape were given for it."""

    def __init__(self, name: str, spec: TensorSpec) -> None:
        self.name, self.spec = name, spec
        self.problem = f"input {name!r} ({spec}) has free sizes"
        example = f"shapes={{{name!r}: [{', '.join(size_placeholders(spec))}]}}"
        super().__init__(f"{self.problem}; give a shape, as in {example}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.spec), vars(self)


def size_placeholders(spec: TensorSpec) -> list[str]:
    """An input's sizes for a hint, with "N" for each one that the reader must choose."""
    return [str(size) if isinstance(size, int) else "N" for size in spec.shape or "??"]


def sample_inputs(
    model: Model, given: Any = None, shapes: Mapping[str, Sequence[int]] | None = None
) -> dict[str, Array]:
    """The given inputs, checked, and the rest made up. Those with free sizes need `shapes`."""
    arrays = dict(named_inputs(model, given))
    known = {model.own_name(name) or name: x for name, x in arrays.items()}
    sizes = checked_shapes(model, shapes)
    if both := [x for x in sizes if x in known and sizes[x] != _shape_of(known[x])]:
        raise InputError(f"input {both[0]!r} is given both values and a shape that is not theirs")
    items = sizes
    stated = sizes | {name: _shape_of(x) for name, x in known.items()}
    sizes = _shapes_by_size_names(model, stated) | model.complete_shapes(stated)
    random = np.random.default_rng(0)
    for name, spec in model.inputs.items():
        if name in known:
            continue
        shape = sizes.get(name)
        if spec.containers:
            shape = items.get(name, attrs.evolve(spec, containers=()).static_shape)
        if shape is None:
            raise MissingShapeError(name, spec)
        if SEQUENCE in spec.containers:
            arrays[name] = [_made_up(name, spec, shape, random) for _ in range(_SEQUENCE_LENGTH)]
        else:
            arrays[name] = _made_up(name, spec, shape, random)
    return checked_inputs(model, arrays)


def checked_shapes(model: Model, given: Mapping[str, Sequence[int]] | None) -> dict[str, Shape]:
    """The given shapes, under the inputs' own names."""
    known = {}
    for key, sizes in (given or {}).items():
        name, shape = model.own_name(key) or key, tuple(sizes)
        if name not in model.inputs:
            listing = ", ".join(map(repr, model.inputs))
            raise InputError(f"the model has no input {key!r}; it takes {listing}")
        if not (spec := model.inputs[name]).admits(shape):
            raise InputError(f"input {key!r} is {spec}, and cannot have the shape {shape}")
        known[name] = shape
    return known


def _shapes_by_size_names(model: Model, stated: Mapping[str, Shape]) -> dict[str, Shape]:
    """The shapes whose free sizes all have a name that the `stated` shapes give one value.

    A decoder has dozens of caches, and one of them stands for all.
    """
    specs = {name: x for name, x in model.inputs.items() if x.shape and not x.containers}
    values: dict[int | str, set[int]] = {}
    for name in stated.keys() & specs.keys():
        for declared, size in zip(specs[name].shape or (), stated[name], strict=False):
            values.setdefault(declared, set()).add(size)
    named = {x: min(sizes) for x, sizes in values.items() if len(sizes) == 1 and x != "?"}
    shapes = {}
    for name, spec in specs.items():
        shape = [x if isinstance(x, int) else named.get(x) for x in spec.shape or ()]
        if None not in shape:
            shapes[name] = cast(Shape, tuple(shape))
    return shapes


def _shape_of(values: Any) -> Shape:
    """Only a hint for the other inputs' sizes: the values are checked later."""
    return tuple(getattr(values, "shape", ()))


def _made_up(name: str, spec: TensorSpec, shape: Shape, random: np.random.Generator) -> Array:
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
