"""The body of a loop or a branch: a function that builds itself into a network of its own."""

from __future__ import annotations

import abc
import functools
import itertools
import operator
import types
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy.typing as npt

from armpy.errors import ArmpyError, DeviceError
from armpy.layers.control.results import Forecast
from armpy.layers.control.values import Container, Containers, Value, tensor_of
from armpy.layers.movement.shape import SizesDescriptor, sizes_as_tensor
from armpy.network import Constant, Network, Tensor
from armpy.network.driven import steady_name
from armpy.sizes import Size, example, surely_at_least
from armpy.sizes.translation import translated
from armpy.tensor import MAX_ELEMENTS, DataType, Quantization, Shape, TensorInfo

#: Adds layers to a network, for inputs that belong to that network, and returns the results.
Function = Callable[[Network, Sequence[Value]], Sequence[Value]]


@attrs.frozen
class Port:
    """An input of a body."""

    dtype: DataType
    #: A free size has a name, which it shares with those that are likely to equal it, or "?".
    sizes: tuple[int | str, ...]
    likely: Shape
    quantization: Quantization | None = None

    @classmethod
    def like(cls, info: TensorInfo) -> Port:
        sizes = tuple(str(size) if isinstance(size, Size) else size for size in info.shape)
        return cls(info.dtype, sizes, example(info.shape), info.quantization)

    def widened(self, dtype: npt.DTypeLike, sizes: Sequence[int | None]) -> Port:
        """The port for this type and these sizes, with each fixed size that differs left free."""
        if DataType(dtype) is not self.dtype or len(sizes) != len(self.sizes):
            quantization = self.quantization if DataType(dtype) is self.dtype else None
            likely = tuple(size or 1 for size in sizes)
            return Port(DataType(dtype), ("?",) * len(sizes), likely, quantization)
        wider = tuple(
            own if size is not None and (isinstance(own, str) or own == size) else "?"
            for own, size in zip(self.sizes, sizes, strict=True)
        )
        return self if wider == self.sizes else attrs.evolve(self, sizes=wider)


class Body(abc.ABC):
    """What the runtime plans and runs for each step of a loop, or for the branch that is taken.

    Attributes:
        ports: Its inputs.
        changing: For a loop, how many inputs are new in each step: the step's number, and the
            carried values, each of which is the last step's result at the same position.
    """

    ports: list[Port]
    changing: int

    @property
    def input_names(self) -> list[str]:
        steady = range(self.changing or len(self.ports), len(self.ports))
        return [steady_name(at) if at in steady else f"input {at}" for at in range(len(self.ports))]

    @property
    def identity(self) -> Hashable:
        """Bodies for which this is equal build the same layers for the same inputs."""
        return self

    @abc.abstractmethod
    def build(self, network: Network, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Add the layers to a network that holds only the inputs, and return the results."""


@attrs.frozen
class _Passed:
    """An argument that is one of the body's inputs."""

    position: int
    quantization: Quantization | None
    containers: Containers
    item_shape: Shape | None = attrs.field(eq=False)

    def build(self, network: Network, inputs: Sequence[Tensor]) -> Value:
        tensor = inputs[self.position]
        return Container(tensor, self.containers, self.item_shape) if self.containers else tensor


@attrs.frozen
class _Stored:
    constant: Constant = attrs.field(eq=operator.attrgetter("key"))
    info: TensorInfo

    def build(self, network: Network, inputs: Sequence[Tensor]) -> Value:
        return network.share_constant(self.constant, self.info)


@attrs.frozen
class _Sizes:
    #: Each is a number, or an input whose length it is.
    elements: tuple[int | _Passed, ...]
    info: TensorInfo

    def build(self, network: Network, inputs: Sequence[Tensor]) -> Value:
        sizes = [
            inputs[x.position].shape[0] if isinstance(x, _Passed) else x for x in self.elements
        ]
        return sizes_as_tensor(network, sizes, self.info.dtype, self.info.shape)


class FunctionBody(Body):
    """A function as a body. It keeps no tensor of the network that its arguments belong to.

    A constant stays a constant in the body, so that weights are packed once. A tensor that only
    holds sizes is made again there, so that shapes still follow from it. Each such size comes as
    the first axis of an empty input, after the other inputs.

    Args:
        function: Builds the layers.
        changing: The first arguments, which may have other values in each call.
        steady: The other arguments.

    Attributes:
        sizes: The sizes that come as empty inputs.
        infos: Each input, as the outer network describes it.
    """

    def __init__(
        self, function: Function, changing: Sequence[Value], steady: Sequence[Value]
    ) -> None:
        self._function, self.changing = function, len(changing)
        self._is_input = [True] * len(changing) + [not _is_rebuilt(each) for each in steady]
        inputs = self.inputs_among(*changing, *steady)
        held = (each for x in steady if (layer := _sizes_layer(x)) for each in layer.sizes)
        self.sizes = tuple(dict.fromkeys(each for each in held if isinstance(each, Size)))
        self.infos = [*(tensor_of(each).info for each in inputs), *map(size_carrier, self.sizes)]
        self.ports = [*map(Port.like, self.infos)]
        positions = itertools.count()
        size_positions: dict[int, int] = {x: len(inputs) + at for at, x in enumerate(self.sizes)}
        self._arguments = [
            _passed(each, next(positions)) if is_input else _rebuilt(each, size_positions)
            for each, is_input in zip((*changing, *steady), self._is_input, strict=True)
        ]

    @property
    def identity(self) -> Hashable:
        return _parts(self._function), self.changing, *self._arguments

    def inputs_among(self, *arguments: Value) -> list[Value]:
        """The arguments that a run has to pass."""
        return list(itertools.compress(arguments, self._is_input))

    def build(self, network: Network, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return [tensor_of(each) for each in self.build_values(network, inputs)]

    def build_values(self, network: Network, inputs: Sequence[Tensor]) -> Sequence[Value]:
        return self._function(network, [each.build(network, inputs) for each in self._arguments])


def size_carrier(size: int) -> TensorInfo:
    return TensorInfo((size, 0), DataType.INT8)


def _sizes_layer(value: Value) -> SizesDescriptor | None:
    """The layer that makes a tensor of sizes, if each could be the length of an axis."""
    layer = value.made_by(SizesDescriptor) if isinstance(value, Tensor) else None
    if not layer or not isinstance(layer.descriptor, SizesDescriptor):
        return None
    free = [each for each in layer.descriptor.sizes if isinstance(each, Size)]
    fits = all(surely_at_least(x, 0) and surely_at_least(MAX_ELEMENTS, x) for x in free)
    return layer.descriptor if fits else None


def _is_rebuilt(value: Value) -> bool:
    return bool((isinstance(value, Tensor) and value.constant) or _sizes_layer(value))


def _passed(value: Value, position: int) -> _Passed:
    if isinstance(value, Tensor):
        return _Passed(position, value.info.quantization, (), None)
    return _Passed(position, None, value.containers, value.item_shape)


def _rebuilt(value: Value, size_positions: Mapping[int, int]) -> _Stored | _Sizes:
    tensor, layer = tensor_of(value), _sizes_layer(value)
    if tensor.constant:
        return _Stored(tensor.constant, tensor.info)
    assert layer
    elements = (
        _Passed(size_positions[each], None, (), None) if isinstance(each, Size) else each
        for each in layer.sizes
    )
    return _Sizes(tuple(elements), tensor.info)


def _parts(value: Any) -> Hashable:
    """A function as what it is made of, since partial functions compare only by identity."""
    if isinstance(value, functools.partial):
        return _parts([value.func, value.args, sorted(value.keywords.items())])
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    return tuple(map(_parts, value)) if isinstance(value, list | tuple) else value


class Trial:
    """A body that is built once, and not run, to learn what it gives.

    Its sizes are variables of its own, so it leaves no guard on the outer network.

    Args:
        network: The outer network.
        body: The body.
        changing: The ports whose shapes may change. Each of their sizes gets a variable.

    Attributes:
        results: What it gives, or None if it cannot be built for these shapes. That is an error
            only if a run comes to it.
    """

    def __init__(
        self, network: Network, body: FunctionBody, changing: Collection[int] = ()
    ) -> None:
        self._network = inner = Network(network.evaluate_constants)
        inner.unpin()
        inner.open_branch_levels = max(network.open_branch_levels - 1, 0)
        #: The outer size that each variable stands for, by the variable's number.
        self._meanings: dict[int, int] = {}
        self._shared: dict[int, int] = {}
        #: For each port, the numbers of its own variables.
        self._own: dict[int, range] = {}
        # The changing ports come last, so that a guard replaces their variables and not the others.
        for at in sorted(range(len(body.infos)), key=changing.__contains__):
            info, first = body.infos[at], len(self._meanings)
            shape = map(self._own_variable if at in changing else self._counterpart, info.shape)
            inner.add_input(str(at), info.with_shape(shape))
            self._own[at] = range(first, len(self._meanings))
        self.results: Sequence[Value] | None = None
        try:
            ports = [inner.inputs[str(at)] for at in range(len(body.infos))]
            self.results = body.build_values(inner, ports)
        except DeviceError:
            raise
        except ArmpyError:
            pass

    def _variable(self, size: int, likely: int) -> int:
        self._meanings[len(self._meanings)] = size
        return self._network.sizes.add_size("size", likely)

    def _own_variable(self, size: int) -> int:
        """A size of 0 would be pinned, and hide what depends on it once it has grown."""
        return self._variable(size, example(size) or 1)

    def _counterpart(self, size: int) -> int:
        if isinstance(size, Size) and size not in self._shared:
            self._shared[size] = self._variable(size, example(size))
        return self._shared[size] if isinstance(size, Size) else size

    def forget(self, port: int, axis: int) -> None:
        """Note that a size of a changing port does change, so that nothing follows from it."""
        self._meanings.pop(self._own[port][axis], None)

    def forecast(self, result: Value) -> Forecast:
        """One of the results, in terms of the outer network's sizes."""
        inner = Forecast.like(result)
        sizes = tuple(translated(size, self._meanings) for size in tensor_of(result).shape)
        return attrs.evolve(inner, sizes=sizes)
