"""Which of a file's subgraphs call which, and what a call may touch besides its arguments."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.errors import UnsupportedError
from armpy.formats.common.subgraph_limits import MAX_CALL_DEPTH, MAX_OPERATORS
from armpy.formats.tflite.flatbuffer import entry
from armpy.formats.tflite.records import OperatorRecord, Subgraph

#: A resource variable's container and shared name.
VariableName = tuple[bytes, bytes]


@attrs.frozen
class Reach:
    """What a subgraph and all that it calls consist of."""

    kinds: frozenset[str]
    #: The handles of the resource variables that they may read or assign.
    variables: frozenset[int]
    operators: int
    depth: int


class CallGraph:
    """The subgraphs of a file.

    Attributes:
        variables: The handle of each resource variable, which is a number.
    """

    def __init__(self, graphs: Sequence[Subgraph]) -> None:
        self._graphs = graphs
        self._reaches: dict[int, Reach] = {}
        names = (_name(x) for graph in graphs for x in graph.operators if x.kind == "VAR_HANDLE")
        self.variables = {name: handle for handle, name in enumerate(dict.fromkeys(names))}

    def subgraph(self, index: int) -> Subgraph:
        """A subgraph whose calls are within the limits."""
        self.reach(index)
        return self._graphs[index]

    def reach(self, index: int, callers: tuple[int, ...] = ()) -> Reach:
        if index in callers:
            raise UnsupportedError(f"subgraph {index} calls itself")
        depth = len(callers) + (self._reaches[index].depth if index in self._reaches else 1)
        if depth > MAX_CALL_DEPTH:
            raise UnsupportedError(f"subgraphs are nested more than {MAX_CALL_DEPTH} deep")
        if index not in self._reaches:
            self._reaches[index] = self._explore(index, callers)
        return self._reaches[index]

    def _explore(self, index: int, callers: tuple[int, ...]) -> Reach:
        operators = entry(self._graphs, index, "subgraph").operators
        called = [
            self.reach(callee, (*callers, index))
            for operator in operators
            for name, callee in operator.options.items()
            if name.endswith("subgraph_index")
        ]
        count = len(operators) + sum(each.operators for each in called)
        if count > MAX_OPERATORS:
            raise UnsupportedError(f"its calls expand to more than {MAX_OPERATORS} operators")
        return Reach(
            frozenset(each.kind for each in operators).union(*(each.kinds for each in called)),
            self._variables_used(operators).union(*(each.variables for each in called)),
            count,
            1 + max((each.depth for each in called), default=0),
        )

    def _variables_used(self, operators: Sequence[OperatorRecord]) -> frozenset[int]:
        """A handle that comes as an argument may be any variable's."""
        own = {
            output: self.variables[_name(each)]
            for each in operators
            if each.kind == "VAR_HANDLE"
            for output in each.outputs
        }
        uses = (x for x in operators if x.kind in ("READ_VARIABLE", "ASSIGN_VARIABLE"))
        handles = {x for each in uses for x in each.inputs[:1] if x}
        is_known = handles <= own.keys()
        return frozenset((own[each] for each in handles) if is_known else self.variables.values())


def _name(operator: OperatorRecord) -> VariableName:
    return operator.options.get("container") or b"", operator.options.get("shared_name") or b""
