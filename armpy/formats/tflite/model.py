"""A TFLite file as a model that a session can plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from armpy.errors import ModelError
from armpy.formats.model import IncompleteModelError, Model, TensorSpec
from armpy.formats.outline import OperatorOutline, Outline
from armpy.formats.tflite import operators  # noqa: F401 - fills the table
from armpy.formats.tflite.building import GraphBuilder, ProgramBuilder
from armpy.formats.tflite.flatbuffer import entry
from armpy.formats.tflite.parsing import parse
from armpy.formats.tflite.records import Subgraph, TensorRecord
from armpy.formats.tflite.registration import find_operator
from armpy.network import Network, Tensor
from armpy.tensor import check_total_bytes


class TfliteModel(Model):
    """The main subgraph of a TFLite file. Its constants refer to `content` and do not copy it."""

    def __init__(self, content: bytes) -> None:
        self._content, self._graphs = content, parse(content)
        self._graph = graph = self._graphs[0]
        self.inputs = {
            tensor.name: _spec(tensor) for tensor in graph.inputs if not tensor.unsupported
        }
        self.outputs = {
            tensor.name: _spec(tensor) for tensor in graph.outputs if not tensor.unsupported
        }
        self.input_aliases = {
            alias: tensor.name for alias, tensor in graph.aliases.items() if tensor in graph.inputs
        }
        reachable = _reachable(self._graphs)
        self.outline = _outline(reachable)
        if missing := sorted({name for each in reachable for name in _unsupported(each)}):
            message = f"the model needs what armpy lacks: {', '.join(missing)}"
            raise IncompleteModelError(message, self, missing)
        if not graph.outputs:
            raise ModelError("the model has no outputs")
        read = {x for each in reachable for operator in each.operators for x in operator.inputs}
        variables = {x for x in (*read, *graph.outputs) if x and x.is_variable}
        check_total_bytes(sum(x.info.nbytes for x in variables), "the variables")

    def __reduce__(self) -> tuple[type[TfliteModel], tuple[bytes]]:
        return TfliteModel, (self._content,)

    def build(self, network: Network, inputs: Mapping[str, Tensor]) -> None:
        program = ProgramBuilder(network, self._graphs)
        builder = GraphBuilder(program, {each: inputs[each.name] for each in self._graph.inputs})
        for operator in self._graph.operators:
            builder.add(operator)
        for output in dict.fromkeys(self._graph.outputs):
            network.add_output(output.name, builder.read(output))
        builder.keep_variables()


def _spec(tensor: TensorRecord) -> TensorSpec:
    if tensor.signature is None:
        return TensorSpec(None, tensor.info.dtype, tensor.info.quantization)
    sizes = zip(tensor.info.shape, tensor.signature, strict=True)
    shape = tuple("?" if declared < 0 else size for size, declared in sizes)
    return TensorSpec(shape, tensor.info.dtype, tensor.info.quantization)


def _outline(graphs: Sequence[Subgraph]) -> Outline:
    records = [operator for graph in graphs for operator in graph.operators]
    stored = {tensor for each in records for tensor in each.inputs if tensor and tensor.constant}
    outlines = [
        OperatorOutline(
            each.name, each.kind, [x.name for x in each.inputs if x], [x.name for x in each.outputs]
        )
        for each in graphs[0].operators
    ]
    kinds = Counter(each.kind for each in records)
    return Outline(outlines, kinds, sum(tensor.info.size for tensor in stored))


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
        else:
            yield from operator.unsupported
    yield from (tensor.unsupported for tensor in used if tensor and tensor.unsupported)
