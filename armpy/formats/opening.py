"""Opens the part of a model that a tool is asked to look at."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from armpy.formats.declared_shapes import declare_shapes
from armpy.formats.model import Model
from armpy.formats.reading import ModelSource, read_model
from armpy.formats.signatures import OutputsModel, SignatureModel

Shapes = Mapping[str, Sequence[int]]


def open_model(
    source: ModelSource,
    shapes: Shapes | None = None,
    signature: str | None = None,
    outputs: Sequence[str] | None = None,
) -> Model:
    """A model, or one signature and some outputs of it, that admits these input shapes."""
    return part_of(read_model(source), shapes, signature, outputs)


def part_of(
    model: Model, shapes: Shapes | None, signature: str | None, outputs: Sequence[str] | None
) -> Model:
    def part() -> Model:
        return model if signature is None else SignatureModel(model, signature)

    admit_shapes(model, part(), [shapes or {}])
    return part() if outputs is None else OutputsModel(part(), outputs)


def admit_shapes(model: Model, part: Model, examples: Sequence[Shapes]) -> None:
    """Override each fixed size that the examples contradict. Where they differ, it becomes free."""
    declared = {}
    for key in {key for example in examples for key in example}:
        spec = part.inputs.get(part.own_name(key) or key)
        shapes = [tuple(example[key]) for example in examples if key in example]
        if not spec or not spec.shape or all(map(spec.admits, shapes)):
            continue
        if all(len(shape) == len(spec.shape) for shape in shapes):
            declared[key] = [
                old if isinstance(old, str) else new[0] if len(set(new)) == 1 else "?"
                for old, *new in zip(spec.shape, *shapes, strict=True)
            ]
    if declared:
        declare_shapes(model, declared)
