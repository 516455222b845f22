"""A run of one signature, or for some of the outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from armpy.formats import Model
from armpy.formats.signatures import OutputsModel, SignatureModel

_Value = TypeVar("_Value")


class Selection:
    """Translates between the names that a caller uses and those of the graph that runs.

    Attributes:
        model: The inputs and outputs as the caller sees them.
        graph: The main graph, or the signature's own.
        outputs: The graph's name for each output that is wanted.
    """

    def __init__(self, model: Model, signature: str | None, outputs: Sequence[str] | None) -> None:
        self.signature, self.graph = signature, model
        self._inputs: Mapping[str, str] = {}
        output_names: Mapping[str, str] = {}
        if signature is not None:
            model = view = SignatureModel(model, signature)
            self.graph, self._inputs, output_names = view.base, view.input_names, view.output_names
        self.model = model if outputs is None else OutputsModel(model, outputs)
        self.outputs = {name: output_names.get(name, name) for name in self.model.outputs}

    def graph_inputs(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return {self._inputs.get(name, name): value for name, value in inputs.items()}

    def own_outputs(self, results: Mapping[str, _Value]) -> dict[str, _Value]:
        return {own: results[name] for own, name in self.outputs.items()}
