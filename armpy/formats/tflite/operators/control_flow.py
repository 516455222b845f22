"""Operators that run other subgraphs, and resource variables."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from armpy.formats.common.arguments import fixed_integers, require, scalar, single
from armpy.formats.common.control_flow import add_branch, add_loop, is_settled
from armpy.formats.tflite.node import Node, Program
from armpy.formats.tflite.operators.random import DRAWING
from armpy.formats.tflite.registration import operator
from armpy.layers.control.loops import StepResults
from armpy.network import Network, Tensor


@attrs.frozen
class _Calls:
    """Builds subgraphs in a body's network. The variables that they use follow their arguments."""

    program_for: Callable[[Network], Program] = attrs.field(eq=False)
    variables: tuple[int, ...]
    draws: bool

    @classmethod
    def of(cls, program: Program, *indices: int) -> _Calls:
        reaches = [program.calls.reach(index) for index in indices]
        variables = sorted({handle for each in reaches for handle in each.variables})
        draws = any(not each.kinds.isdisjoint(DRAWING) for each in reaches)
        return cls(program.for_bodies(), tuple(variables), draws)

    def with_variables(self, program: Program, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [*tensors, *program.resources.values(self.variables)]

    def without_variables(self, program: Program, values: Sequence[Any]) -> list[Tensor]:
        """Assign the variables at the end of `values`, and return the rest."""
        count = len(values) - len(self.variables)
        program.resources.replace(self.variables, values[count:])
        return list(values[:count])

    def branch(self, index: int, network: Network, arguments: Sequence[Any]) -> list[Tensor]:
        program = self.program_for(network)
        results = program.call(index, self.without_variables(program, arguments))
        return self.with_variables(program, results)

    def step(
        self, body: int, test: int, network: Network, _: Tensor, carried: Sequence[Any], __: object
    ) -> StepResults:
        """A step ends with the test for the next one, so both are one plan."""
        program = self.program_for(network)
        results = program.call(body, self.without_variables(program, carried))
        going = _condition(program.call(test, results))
        return StepResults(going, self.with_variables(program, results))


def _condition(results: Sequence[Tensor]) -> Tensor:
    require([each.size for each in results] == [1], "its condition must be a single value")
    return results[0]


@operator("IF")
def branch(
    node: Node,
    condition: Tensor,
    *inputs: Tensor,
    then_subgraph_index: int,
    else_subgraph_index: int,
) -> list[Tensor]:
    program, indices = node.program, (then_subgraph_index, else_subgraph_index)
    if is_settled(_condition([condition])):
        return program.call(indices[not scalar(condition)], inputs)
    calls = _Calls.of(program, *indices)
    then, otherwise = (functools.partial(calls.branch, index) for index in indices)
    arguments = calls.with_variables(program, inputs)
    count = len(node.record.outputs) + len(calls.variables)
    results = add_branch(condition, then, otherwise, arguments, count, calls.draws)
    return calls.without_variables(program, results)


@operator("STABLEHLO_CASE")
def case(node: Node, selector: Tensor, *inputs: Tensor) -> list[Tensor]:
    """A selector that is out of range chooses the last branch."""
    program, indices = node.program, list(node.record.options.values())
    require(indices and selector.dtype.is_integer, "it needs a branch, and an integer to choose by")
    last = len(indices) - 1
    chosen = single(selector).map(lambda at: np.where((at < 0) | (at > last), last, at))
    if not last or is_settled(chosen):
        return program.call(indices[last and scalar(chosen)], inputs)
    calls = _Calls.of(program, *indices)
    count = len(node.record.outputs) + len(calls.variables)

    def among(first: int, end: int, network: Network, arguments: Sequence[Any]) -> list[Any]:
        """Halves the branches that are left. The first argument is the chosen one's number."""
        if end - first == 1:
            return calls.branch(indices[first], network, arguments[1:])
        middle = (first + end) // 2
        lower, upper = (functools.partial(among, *x) for x in ((first, middle), (middle, end)))
        is_lower = arguments[0] < middle
        results = add_branch(is_lower, lower, upper, arguments, count, calls.draws)
        if results is None:
            return (lower if scalar(is_lower) else upper)(network, arguments)
        return results

    results = among(0, last + 1, node.network, [chosen, *calls.with_variables(program, inputs)])
    return calls.without_variables(program, results)


@operator("WHILE")
def loop(
    node: Node, *inputs: Tensor, cond_subgraph_index: int, body_subgraph_index: int
) -> list[Tensor]:
    program, body = node.program, node.program.calls.subgraph(body_subgraph_index)
    require(
        len(body.inputs) == len(body.outputs) == len(inputs),
        f"its body must take and give {len(inputs)} tensors",
    )
    going = _condition(program.call(cond_subgraph_index, inputs))
    calls = _Calls.of(program, body_subgraph_index, cond_subgraph_index)
    results = add_loop(
        node.network,
        functools.partial(calls.step, body_subgraph_index, cond_subgraph_index),
        calls.with_variables(program, inputs),
        draws=calls.draws,
        unchanged=[at for at, each in enumerate(body.inputs) if each is body.outputs[at]],
        going=going,
    )
    return calls.without_variables(program, results)


@operator("STABLEHLO_COMPOSITE")
def composite(node: Node, *inputs: Tensor, decomposition_subgraph_index: int) -> list[Tensor]:
    return node.program.call(decomposition_subgraph_index, inputs)


@operator("CALL_ONCE")
def call_once(node: Node, *, init_subgraph_index: int) -> None:
    """What the subgraph assigns is the variables' initial state."""
    node.program.call(init_subgraph_index, [])
    node.program.resources.start_states()


@operator("VAR_HANDLE")
def var_handle(
    node: Node, *, container: bytes | None = None, shared_name: bytes | None = None
) -> Tensor:
    handle = node.program.resources.handle(container, shared_name)
    return node.network.add_constant(np.int32(handle))


@operator("READ_VARIABLE")
def read_variable(node: Node, handle: Tensor) -> Tensor:
    return node.program.resources.read(_number(handle))


@operator("ASSIGN_VARIABLE")
def assign_variable(node: Node, handle: Tensor, value: Tensor) -> None:
    node.program.resources.assign(_number(handle), value)


def _number(handle: Tensor) -> int:
    return fixed_integers(handle, "the handle", 1)[0]
