"""A TFLite file as a model that a session can plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from armpy.errors import ModelError, UnsupportedError
from armpy.formats.model import Model, TensorSpec
from armpy.formats.tflite.building import GraphBuilder, Program
from armpy.formats.tflite.flatbuffer import entry
from armpy.formats.tflite.operators import find_operator
from armpy.formats.tflite.parsing import parse
from armpy.formats.tflite.records import Subgraph, TensorRecord
from armpy.network import Network, Tensor


class TfliteModel(Model):
    """The main subgraph of a TFLite file. Its constants refer to `content` and do not copy it."""

    def __init__(self, content: bytes) -> None:
        self._graphs = parse(content)
        self._graph = graph = self._graphs[0]
        if missing := sorted(
            {name for each in _reachable(self._graphs) for name in _unsupported(each)}
        ):
            raise UnsupportedError(f"the model needs what armpy lacks: {', '.join(missing)}")
        if not graph.outputs:
            raise ModelError("the model has no outputs")
        self.inputs = {tensor.name: _spec(tensor) for tensor in graph.inputs}
        self.outputs = {tensor.name: _spec(tensor) for tensor in graph.outputs}
        self.input_aliases = {
            alias: tensor.name for alias, tensor in graph.aliases.items() if tensor in graph.inputs
        }

    def build(self, network: Network, inputs: Mapping[str, Tensor]) -> None:
        program = Program(network, self._graphs)
        builder = GraphBuilder(program, {each: inputs[each.name] for each in self._graph.inputs})
        for operator in self._graph.operators:
            builder.add(operator)
        for output in dict.fromkeys(self._graph.outputs):
            network.add_output(output.name, builder.read(output))
        builder.keep_variables()


def _spec(tensor: TensorRecord) -> TensorSpec:
    sizes = zip(tensor.info.shape, tensor.signature, strict=True)
    shape = tuple("?" if declared < 0 else size for size, declared in sizes)
    return TensorSpec(shape, tensor.info.dtype, tensor.info.quantization)


def _reachable(graphs: Sequence[Subgraph]) -> list[Subgraph]:
    """The main subgraph and all that it may call."""
    found = [graphs[0]]
    for graph in found:
        for operator in graph.operators:
            for name, index in operator.options.items():
                is_call = name.endswith("subgraph_index")
                if is_call and entry(graphs, index, "subgraph") not in found:
                    found.append(graphs[index])
    return found


def _unsupported(graph: Subgraph) -> Iterator[str]:
    used: list[TensorRecord | None] = [*graph.inputs, *graph.outputs]
    for operator in graph.operators:
        used += [*operator.inputs, *operator.outputs]
        if find_operator(operator) is None:
            is_custom = operator.custom_options is not None
            yield f"custom operator {operator.kind!r}" if is_custom else operator.kind
    yield from (tensor.unsupported for tensor in used if tensor and tensor.unsupported)
