"""A TFLite file as a model that a session can plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from armpy.errors import ModelError, UnsupportedError
from armpy.formats.model import Model, TensorSpec
from armpy.formats.tflite.building import GraphBuilder
from armpy.formats.tflite.operators import find_operator
from armpy.formats.tflite.parsing import parse
from armpy.formats.tflite.records import Subgraph, TensorRecord
from armpy.network import Network, Tensor


class TfliteModel(Model):
    """The main subgraph of a TFLite file. Its constants refer to `content` and do not copy it."""

    def __init__(self, content: bytes) -> None:
        self._graph = graph = parse(content)[0]
        if missing := sorted(set(_unsupported(graph))):
            raise UnsupportedError(f"the model needs what armpy lacks: {', '.join(missing)}")
        if not graph.outputs:
            raise ModelError("the model has no outputs")
        self.inputs = {tensor.name: _spec(tensor) for tensor in graph.inputs}
        self.outputs = {tensor.name: _spec(tensor) for tensor in graph.outputs}
        self.input_aliases = {
            alias: tensor.name for alias, tensor in graph.aliases.items() if tensor in graph.inputs
        }

    def build(self, network: Network, inputs: Mapping[str, Tensor]) -> None:
        builder = GraphBuilder(network, {each: inputs[each.name] for each in self._graph.inputs})
        for operator in self._graph.operators:
            builder.add(operator)
        for output in dict.fromkeys(self._graph.outputs):
            network.add_output(output.name, builder.read(output))
        builder.keep_variables()


def _spec(tensor: TensorRecord) -> TensorSpec:
    sizes = zip(tensor.info.shape, tensor.signature, strict=True)
    shape = tuple("?" if declared < 0 else size for size, declared in sizes)
    return TensorSpec(shape, tensor.info.dtype, tensor.info.quantization)


def _unsupported(graph: Subgraph) -> Iterator[str]:
    used: list[TensorRecord | None] = [*graph.inputs, *graph.outputs]
    for operator in graph.operators:
        used += [*operator.inputs, *operator.outputs]
        if find_operator(operator) is None:
            is_custom = operator.custom_options is not None
            yield f"custom operator {operator.kind!r}" if is_custom else operator.kind
    yield from (tensor.unsupported for tensor in used if tensor and tensor.unsupported)
