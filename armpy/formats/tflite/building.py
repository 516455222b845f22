"""Adds a subgraph's operators to a network."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from armpy.errors import InvalidLayerError, ModelError, UnsupportedError
from armpy.formats.tflite.operators import Node, find_operator
from armpy.formats.tflite.records import OperatorRecord, TensorRecord
from armpy.network import Network, NotConstantError, Tensor
from armpy.tensor import DataType


class GraphBuilder:
    """Knows which tensor of the network holds each of the file's tensors at this point."""

    def __init__(self, network: Network, inputs: Mapping[TensorRecord, Tensor]) -> None:
        self._network = network
        self._values = dict(inputs)
        self._variables: list[TensorRecord] = []

    def read(self, record: TensorRecord) -> Tensor:
        if record not in self._values:
            self._values[record] = self._source(record)
        return self._values[record]

    def _source(self, record: TensorRecord) -> Tensor:
        info = record.info
        if record.constant:
            return self._network.share_constant(record.constant, info)
        if not record.is_variable:
            raise ModelError(f"tensor {record.name!r} is read before anything writes it")
        self._variables.append(record)
        # LiteRT starts int8 variables at their zero point, and all others at 0.
        start = info.quantization if info.dtype is DataType.INT8 else None
        initial = np.full(
            info.shape, start.zero_points(info.rank) if start else 0, info.dtype.numpy
        )
        return self._network.add_state(_state_name(record), initial, info.quantization)

    def add(self, record: OperatorRecord) -> None:
        operator = find_operator(record)
        assert operator, "a model with unknown operators is refused when it is loaded"
        node = Node(self._network, record)
        try:
            inputs = [self.read(each) if each else None for each in record.inputs]
            with self._network.named(record.name):
                outputs = operator.build(node, inputs)
        except NotConstantError as error:
            error.add_note(str(record))
            raise
        except UnsupportedError as error:
            raise UnsupportedError(f"{record}: {error}") from error
        except (InvalidLayerError, ModelError) as error:
            raise ModelError(f"{record}: {error}") from error
        self._values.update(node.assigned)
        self._values.update(zip(record.outputs, outputs, strict=True))

    def keep_variables(self) -> None:
        """Hand the variables' final values to the next run."""
        for record in self._variables:
            self._network.add_output(_state_name(record), self._values[record])


def _state_name(record: TensorRecord) -> str:
    """Differs from the tensor's name, under which a variable may also be an output."""
    return f"{record.name} (state)"
