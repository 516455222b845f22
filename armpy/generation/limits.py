"""How many tokens a decoder knows and can read, by its configuration or else by its layers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from armpy import layers
from armpy.errors import InputError, ModelError, UnsupportedError
from armpy.formats import Model
from armpy.formats.common.shape_arithmetic.guesses import example_values
from armpy.generation.decoder_shapes import DecoderShapes
from armpy.generation.model_folder import ModelFolder
from armpy.generation.names import DecoderNames
from armpy.layers.control.branches import IfDescriptor
from armpy.network import Layer, Network, Tensor
from armpy.sizes import Size, example
from armpy.tensor import Array

#: The length of the sequence for which a model's layers are looked at.
_SAMPLE_LENGTH = 5


class Limits(NamedTuple):
    vocabulary_size: int
    context_length: int | None
    #: The length after which the model switches to other tables of positions, as Phi-3 does.
    short_context: int | None


def find_limits(
    model: Model, names: DecoderNames, shapes: DecoderShapes, folder: ModelFolder
) -> Limits:
    question = "limits", names, folder.context_length, folder.short_context
    return model.remembered(question, lambda: _limits(model.parsed(), names, shapes, folder))


def _limits(
    model: Model, names: DecoderNames, shapes: DecoderShapes, folder: ModelFolder
) -> Limits:
    """Importing the model's layers takes time, so it is done only for what is still unknown."""
    *_, vocabulary = model.outputs[names.logits].shape or (None,)
    context, short = folder.context_length, folder.short_context
    may_switch = model.outline is None or "If" in model.outline.kinds
    sample = None
    if not isinstance(vocabulary, int):
        sample = _Step(model, names, shapes, _SAMPLE_LENGTH)
        vocabulary = example(sample.network.outputs[names.logits].shape[-1])
    if not names.cache_flag and (context is None or may_switch):
        # A model that cannot be built for these lengths says so in the run that needs them.
        with contextlib.suppress(InputError, ModelError, UnsupportedError):
            rows = (sample or _Step(model, names, shapes, _SAMPLE_LENGTH)).most_positions()
            context = context or rows
            if rows and may_switch and rows != folder.context_length:
                later = _Step(model, names, shapes, rows + 1).most_positions()
                if later and later > rows:
                    context, short = folder.context_length or later, rows
    return Limits(vocabulary, context, short)


class _Step:
    """The model's layers for the last tokens of a sequence."""

    def __init__(
        self, model: Model, names: DecoderNames, shapes: DecoderShapes, total: int
    ) -> None:
        takes_one = (model.inputs[names.tokens].shape or ())[-1] == 1
        new = total if not (names.caches or names.memories) else 1 if takes_one else 2
        self.network: Network = model.trace(shapes.request(total - new, new))
        self._total, self._positions = total, np.arange(total - new, total)
        values = {names.mask: np.array(1), names.positions: self._positions}
        self._known: Mapping[Tensor, Array] = {
            tensor: np.full(example(tensor.shape), values[name], tensor.dtype.numpy)
            for name, tensor in self.network.inputs.items()
            if name in values
        }

    def most_positions(self) -> int | None:
        """The length of the shortest table that has a row for each position."""
        lengths = (x for layer in self.network.layers for x in self._table_lengths(layer))
        return min((x for x in lengths if type(x) is not Size), default=None)

    def _in_branch(self, tensor: Tensor) -> Tensor:
        """The table that an If gives at this length. A saved file leaves that choice to the run."""
        layer = tensor.producer
        if not layer or not isinstance(choice := layer.descriptor, IfDescriptor):
            return tensor
        condition = example_values(layer.inputs[0], self._known)
        if condition is None or choice.then.ports:
            return tensor
        body = choice.then if condition.item() else choice.otherwise
        results = zip(layer.outputs, body.build(Network(), []), strict=False)
        return next(result for output, result in results if output is tensor)

    def _table_lengths(self, layer: Layer) -> Iterator[int]:
        match layer.descriptor, list(map(self._in_branch, layer.inputs)):
            case layers.RotaryEmbeddingDescriptor(), [_, cosines, _, _]:
                yield cosines.shape[0]
            case (layers.GatherDescriptor(axis=0), [table, indices]) | (
                layers.BlockQuantizedGatherDescriptor(),
                [indices, table, *_],
            ) if table.constant:
                found = example_values(indices, self._known)
                if found is not None and found.size == self._positions.size:
                    # Some models, such as OPT, leave a table's first rows unused.
                    offsets = np.unique(found.ravel() - self._positions)
                    if offsets.size == 1 and offsets[0] >= 0 and not indices.constant:
                        yield table.shape[0] - int(offsets[0])
            case layers.SliceDescriptor(begin, size), [table] if table.constant:
                for first, count, length in zip(begin, size, table.shape, strict=True):
                    if type(end := first + count) is Size and example(end) == self._total:
                        yield length
