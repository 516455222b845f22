"""A finished network, which can be built again for every request that passes its guards."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from armpy.errors import InvalidLayerError
from armpy.network.driven import (
    DrivenDescriptor,
    ReadDescriptor,
    is_reading_name,
    reading_of_values,
)
from armpy.network.graph import Network, Tensor
from armpy.sizes import FreeSizes, Size, example
from armpy.sizes.free_sizes import Observed, first_readings
from armpy.sizes.record import GuardError, Replay, SizesRecord, terms_of
from armpy.tensor import Shape


class Recording:
    """A network, with the guards that it had when it was recorded.

    Attributes:
        inputs: The names of its inputs, without the states.
    """

    def __init__(self, network: Network) -> None:
        self.network, self.sizes = network, SizesRecord.of(network.sizes)
        states = {state.name for state in network.states}
        self.inputs = [name for name in network.inputs if name not in states]
        names = {network.inputs[name]: name for name in self.inputs}
        #: For each reading, the input that it reads, or else "".
        self._read_inputs = [
            names.get(layer.inputs[0], "") if isinstance(layer.descriptor, ReadDescriptor) else ""
            for layer in network.layers
            if isinstance(layer.descriptor, DrivenDescriptor)
        ]
        self._labels = tuple(network.sizes.labels)
        axes = {
            size.terms: (name, axis)
            for name, tensor in reversed(network.inputs.items())
            for axis, size in enumerate(tensor.shape)
            if type(size) is Size
        }
        #: The input and the axis that each first variable is the size of. None if it is always 0.
        self._axes = [
            axes.get(x.terms) for x in network.sizes.variables[: network.sizes.input_count]
        ]
        for variable, axis in zip(network.sizes.variables, self._axes, strict=False):
            if axis is None and variable.example:
                raise InvalidLayerError(f"no input has an axis whose size is just {variable}")

    @property
    def assumptions(self) -> Hashable:
        """Two networks of one model serve the same requests if this is equal."""
        shapes = [(name, *map(terms_of, x.shape)) for name, x in self.network.inputs.items()]
        return *shapes, self.sizes.atoms, *((x.expected, x.guards) for x in self.sizes.phases)

    def why_unfit(self, shapes: Mapping[str, Shape], observed: Observed) -> str | None:
        """The first condition that a request fails, going by its inputs and its first readings.

        A state that `shapes` leaves out has the shape of its initial value.
        """
        shapes = {**{state.name: state.initial.shape for state in self.network.states}, **shapes}
        named = FreeSizes()  # so that the reason names the sizes
        try:
            replay = self._start(shapes, named)
            for phase, reading in enumerate(first_readings(self._labels, observed), 1):
                replay.add_variables(phase, named, reading)
                expected = replay.expected(phase)
                replay.require_guards(phase)
                if example(expected) != reading:
                    name = self._read_inputs[phase - 1]
                    subject = f"{name!r}" if name else "a computed tensor"
                    return f"{subject} is {list(example(expected))}, and here it is {list(reading)}"
        except GuardError as error:
            return str(error)
        return None

    def observed_in(self, target: Network) -> Observed:
        """The readings that a run has found, and those of the inputs whose values are known."""
        observed = dict(target.sizes.observed)
        for label, name in zip(self._labels, self._read_inputs, strict=True):
            is_input = label not in observed and name in target.inputs
            values = target.foresee(target.inputs[name]) if is_input and target.foresee else None
            if values is not None:
                observed[label] = reading_of_values(values)
        return observed

    def build(self, target: Network, inputs: Mapping[str, Tensor]) -> None:
        """Add the states, layers and outputs to a network that has no reading yet.

        Raises:
            GuardError: The network's example fails a guard.
        """
        source, given = self.network, dict(inputs)
        for state in source.states:
            quantization = source.inputs[state.name].info.quantization
            given[state.name] = target.add_state(state.name, state.initial, quantization)
        replay = self._start({name: tensor.shape for name, tensor in given.items()})
        observed = self.observed_in(target)
        twins = {tensor: given[name] for name, tensor in source.inputs.items()}

        def twin(tensor: Tensor) -> Tensor:
            if tensor.constant and tensor not in twins:
                twins[tensor] = target.share_constant(tensor.constant, tensor.info)
            return twins[tensor]

        resize = replay.resized if source.sizes.variables else None
        for layer in source.layers:
            operands = [twin(tensor) for tensor in layer.inputs]
            if isinstance(descriptor := layer.descriptor, DrivenDescriptor):
                phase, label = descriptor.reading + 1, self._labels[descriptor.reading]
                replay.add_variables(phase, target.sizes, observed.get(label))
                expected, descriptor = replay.expected(phase), replay.resized(descriptor)
                with target.named(layer.name):
                    results = target.add_driven_layer(descriptor, operands, expected, label)
                # Only now: if the guess fails a guard, a run can then find the real values.
                replay.require_guards(phase)
            else:
                results = target.repeat_layer(layer, operands, resize)
            twins.update(zip(layer.outputs, results, strict=True))
        for name, tensor in source.outputs.items():
            if not (tensor.made_by(DrivenDescriptor) and is_reading_name(name)):
                target.outputs[name] = twin(tensor)

    def copy_into(self, target: Network) -> None:
        """Make an empty network the same as this one, for the same example and the same guards."""
        source, replay = self.network, Replay(self.sizes)
        target.unpin()
        replay.add_variables(0, target.sizes, None)
        target.sizes.input_count = len(replay.variables)
        target.state_shapes = {name: replay.resized(x) for name, x in source.state_shapes.items()}
        for name in self.inputs:
            target.add_input(name, replay.resized(source.inputs[name].info))
        self.build(target, dict(target.inputs))

    def _start(self, shapes: Mapping[str, Shape], named: FreeSizes | None = None) -> Replay:
        replay = Replay(self.sizes)
        for name, tensor in self.network.inputs.items():
            if len(shapes[name]) != tensor.rank:
                raise GuardError(f"{name!r} has {tensor.rank} axes")
        replay.variables = [shapes[at[0]][at[1]] if at else 0 for at in self._axes]
        if named:
            names = (name for name, _ in self.sizes.phases[0].variables)
            replay.variables = list(map(named.add_variable, names, replay.variables))
        replay.require_guards(0)
        for name, tensor in self.network.inputs.items():
            if replay.resized(tensor.shape) != shapes[name]:
                raise GuardError(f"{name!r} has shape {tensor.shape}")
        return replay


def with_own_sizes(network: Network) -> Network:
    """A copy of a network whose guards are its own."""
    twin = Network(network.evaluate_constants)
    Recording(network).copy_into(twin)
    return twin
