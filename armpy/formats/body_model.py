"""The body of a branch or a loop as a model, so that it is planned and saved like any other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from armpy.errors import UnsupportedError
from armpy.formats.model import Model, TensorSpec
from armpy.layers.control.bodies import Body, Port
from armpy.network import Network, Tensor
from armpy.sizes import example
from armpy.sizes.free_sizes import Observed
from armpy.tensor import DataType, TensorInfo


def result_name(position: int) -> str:
    return f"result {position}"


class PlannedInputs(NamedTuple):
    """What a plan was made for, in a form that keeps no model or weights alive."""

    infos: tuple[TensorInfo, ...]
    observed: Observed

    @classmethod
    def of(cls, network: Network) -> PlannedInputs:
        infos = tuple(example(tensor.info) for tensor in network.inputs.values())
        return cls(infos, network.sizes.example_readings)


class BodyModel(Model):
    def __init__(self, body: Body, ports: Sequence[Port]) -> None:
        self._body, self.ports = body, ports
        specs = (TensorSpec(each.sizes, each.dtype, each.quantization) for each in ports)
        self.inputs, self.outputs = dict(zip(body.input_names, specs, strict=True)), {}

    def build(self, network: Network, inputs: Mapping[str, Tensor]) -> None:
        results = self._body.build(network, [inputs[name] for name in self.inputs])
        if network.states:
            raise UnsupportedError("only the main graph may start a value that lasts between runs")
        for position, result in enumerate(results):
            network.add_output(result_name(position), result)


class BodyModels:
    """A body's model for each combination of its inputs' types and ranks, which seldom change."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._models: dict[object, BodyModel] = {}

    def __contains__(self, model: BodyModel) -> bool:
        return model in self._models.values()

    def admitting(self, inputs: Sequence[Any]) -> BodyModel:
        """The model for values or infos like these. It replaces one that has a wrong fixed size."""
        key = tuple((DataType(each.dtype), len(each.shape)) for each in inputs)
        ports = self._models[key].ports if key in self._models else self._body.ports
        wider = [port.widened(x.dtype, x.shape) for port, x in zip(ports, inputs, strict=True)]
        if key not in self._models or wider != ports:
            self._models[key] = BodyModel(self._body, wider)
        return self._models[key]
