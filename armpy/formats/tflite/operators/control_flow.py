"""Operators that run other subgraphs, and resource variables. Branches are chosen when planning."""

from __future__ import annotations

import numpy as np

from armpy.errors import ModelError, UnsupportedError
from armpy.formats.common.arguments import integers
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor

_MOST_ITERATIONS = 4096


def _holds(*conditions: Tensor) -> bool:
    if [each.size for each in conditions] != [1]:
        raise ModelError("its condition must be a single value")
    return bool(conditions[0].value.item())


@operator("IF")
def branch(
    node: Node,
    condition: Tensor,
    *inputs: Tensor,
    then_subgraph_index: int,
    else_subgraph_index: int,
) -> list[Tensor]:
    index = then_subgraph_index if _holds(condition) else else_subgraph_index
    return node.program.call(index, inputs)


@operator("WHILE")
def loop(
    node: Node, *inputs: Tensor, cond_subgraph_index: int, body_subgraph_index: int
) -> list[Tensor]:
    """The loop is unrolled."""
    values = list(inputs)
    for _ in range(_MOST_ITERATIONS + 1):
        if not _holds(*node.program.call(cond_subgraph_index, values)):
            return values
        values = node.program.call(body_subgraph_index, values)
    raise UnsupportedError(f"it loops more than {_MOST_ITERATIONS} times")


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
    return node.program.resources.read(*integers(handle, "the handle", 1))


@operator("ASSIGN_VARIABLE")
def assign_variable(node: Node, handle: Tensor, value: Tensor) -> None:
    [number] = integers(handle, "the handle", 1)
    node.program.resources.assign(number, value)
