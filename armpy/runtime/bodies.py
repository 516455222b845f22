"""Plans and runs the body of a branch or a loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from armpy.errors import UnsupportedError
from armpy.formats.model import Model, TensorSpec
from armpy.layers.control.bodies import Body, Port
from armpy.network import Network, Placement, Tensor
from armpy.network.driven import steady_name
from armpy.runtime.drivers import Resources
from armpy.runtime.program import Program
from armpy.runtime.values import Value


class _BodyModel(Model):
    def __init__(self, body: Body, ports: Sequence[Port], names: Sequence[str]) -> None:
        self._body, self.ports = body, ports
        specs = (TensorSpec(each.sizes, each.dtype, each.quantization) for each in ports)
        self.inputs, self.outputs = dict(zip(names, specs, strict=True)), {}

    def build(self, network: Network, inputs: Mapping[str, Tensor]) -> None:
        results = self._body.build(network, [inputs[name] for name in self.inputs])
        if network.states:
            raise UnsupportedError("only the main graph may start a value that lasts between runs")
        for position, result in enumerate(results):
            network.add_output(f"result {position}", result)


class BodyRunner:
    """Runs a body as a program of its own, with its own free sizes, guards and plans.

    The sizes that the importer expects to stay are fixed. One that does change is freed.

    Args:
        body: The body.
        resources: The session's.
        changing: How many inputs, from the first on, may be new in each run. Each of the others
            is copied to a device only when it is another object than before.
    """

    def __init__(self, body: Body, resources: Resources, changing: int) -> None:
        self._body, self._resources = body, resources
        self._names = [
            f"input {at}" if at < changing else steady_name(at) for at in range(len(body.ports))
        ]
        #: By the types and ranks of the inputs, which seldom change.
        self._programs: dict[object, Program] = {}
        self._latest: tuple[object, Program] | None = None

    @property
    def placement(self) -> list[Placement]:
        plans = self._latest[1].plans if self._latest else []
        return plans[0].loaded.placement if plans else []

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        """Give the results, which last until the next run."""
        signature = [(each.dtype, each.shape) for each in inputs]
        if not self._latest or signature != self._latest[0]:
            self._latest = signature, self._program_for(inputs)
        return list(self._latest[1].run(dict(zip(self._names, inputs, strict=True))).values())

    def settle(self) -> None:
        if self._latest and (plans := self._latest[1].plans):
            plans[0].loaded.settle()

    def _program_for(self, inputs: Sequence[Value]) -> Program:
        key = tuple((each.dtype, len(each.shape)) for each in inputs)
        program = self._programs.get(key)
        model = program and program.model
        ports = model.ports if isinstance(model, _BodyModel) else self._body.ports
        wider = [port.widened(x.dtype, x.shape) for port, x in zip(ports, inputs, strict=True)]
        if program is None or wider != ports:
            program = Program(_BodyModel(self._body, wider, self._names), self._resources)
            self._programs[key] = program
        return program
