"""What an operator's function works with, besides its inputs and options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import attrs

from armpy.errors import ModelError
from armpy.formats.tflite.call_graph import CallGraph
from armpy.formats.tflite.records import OperatorRecord, TensorRecord
from armpy.formats.tflite.resource_variables import Resources
from armpy.layers import Descriptor
from armpy.network import Network, Tensor
from armpy.tensor import TensorInfo


class Program(Protocol):
    """The rest of the file, as the control-flow operators need it."""

    calls: CallGraph
    resources: Resources

    def call(self, index: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Add the operators of the subgraph with this index, and return its outputs."""

    def for_bodies(self) -> Callable[[Network], Program]:
        """Gives the same file for the network of a loop's or a branch's body."""


@attrs.define
class Node:
    """One operator of the file, while it is being added to a network."""

    network: Network
    record: OperatorRecord
    program: Program
    assigned: dict[TensorRecord, Tensor] = attrs.Factory(dict)

    @property
    def output(self) -> TensorInfo:
        """The first output as declared. Its shape is only a hint."""
        return self.record.outputs[0].info

    def apply(self, descriptor: Descriptor, *inputs: Tensor | None) -> Tensor:
        """Add the layer that gives the first output. A quantised one gets the file's parameters."""
        given = [tensor for tensor in inputs if tensor is not None]
        [info] = descriptor.resolve_outputs([tensor.info for tensor in given])
        if info.quantization and self.output.quantization:
            info = attrs.evolve(self.output, shape=info.shape)
        return given[0].apply(descriptor, *given[1:], output=info)

    def assign(self, position: int, value: Tensor) -> None:
        """Give a new value to the variable that is this operator's input at `position`."""
        variable = self.record.inputs[position]
        if variable is None or not variable.is_variable:
            raise ModelError(f"input {position} must be a variable")
        self.assigned[variable] = as_declared(value, variable).reshape(*variable.info.shape)


def as_declared(tensor: Tensor, record: TensorRecord) -> Tensor:
    """Give a result its declared quantisation: real values are encoded, integers stay the same."""
    declared = record.info
    if declared.quantization and tensor.dtype.is_float:
        return tensor.encoded(declared)
    if tensor.dtype is not declared.dtype:
        raise ModelError(f"it gives {tensor.dtype}, but {record.name!r} is {declared.dtype}")
    return tensor.labelled(declared.quantization)
