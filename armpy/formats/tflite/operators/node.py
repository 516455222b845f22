"""What an operator's function works with, besides its inputs and options."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from armpy.errors import ModelError
from armpy.formats.tflite.records import OperatorRecord, TensorRecord
from armpy.layers import Descriptor
from armpy.network import Network, Tensor
from armpy.tensor import TensorInfo

if TYPE_CHECKING:
    from armpy.formats.tflite.building import Program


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


def integers(tensor: Tensor, what: str, count: int | None = None) -> list[int]:
    """The values of an input that decides a shape, such as a list of axes."""
    if not tensor.dtype.is_integer or count not in (None, tensor.size):
        wanted = "integers" if count is None else f"{count} integer{'s' * (count != 1)}"
        raise ModelError(f"{what} must be {wanted}, not {tensor.info}")
    return tensor.value.ravel().tolist()


def integer_pairs(tensor: Tensor, what: str, count: int) -> list[tuple[int, int]]:
    values = integers(tensor, what, 2 * count)
    return list(zip(values[::2], values[1::2], strict=True))


def checked_axis(axis: int | Tensor, rank: int) -> int:
    """An axis, which may count from the end, counted from the start."""
    if isinstance(axis, Tensor):
        [axis] = integers(axis, "the axis", 1)
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def require_rank(tensor: Tensor, rank: int) -> None:
    if tensor.rank != rank:
        raise ModelError(f"an input must have rank {rank}, but is {tensor.info}")
