"""The graph: a network, its layers in the order in which they run, and the tensors between them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

from armpy.errors import InvalidLayerError, UnsupportedError
from armpy.network.constant import Constant
from armpy.network.constant_folding import LayerEvaluator, can_fold, folded_constants
from armpy.network.descriptor import Descriptor
from armpy.network.driven import (
    DrivenDescriptor,
    ReadDescriptor,
    reading_name,
    reading_of_values,
    values_of_reading,
)
from armpy.network.network_link import NetworkLink
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.network.tensor_methods import TensorMethods
from armpy.sizes import FreeSizes, Size, example, pinned
from armpy.tensor import Array, DataType, Quantization, Shape, TensorInfo, check_total_bytes


@attrs.frozen(eq=False)
class Placement:
    """Where one layer runs.

    Attributes:
        name: The layer's name.
        kind: The kind of layer, such as "Convolution2d".
        backend: The id of the backend that runs it.
        reason: Why the preferred backends did not take it, or "" if it did not fall back.
    """

    name: str
    kind: str
    backend: str
    reason: str = ""


class NotConstantError(UnsupportedError):
    """A tensor's value was needed while planning, but only a run can give it."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__("a shape or an option depends on values that only a run can compute")
        self.tensor, self._network = tensor, tensor.network  # the planner will look at both

    def as_refusal(self) -> UnsupportedError:
        """The error for a caller who cannot find the values out."""
        where = "".join(f"{note}: " for note in getattr(self, "__notes__", ()))
        return UnsupportedError(f"{where}{self}, those of a tensor of {example(self.tensor.info)}")


class Tensor(TensorMethods):
    """An input, a constant or a layer's output in a network. The network's methods create these.

    Python's operators, slicing and NumPy's elementwise functions add layers to the network, and so
    do most methods here. Operators see the real values of a quantised tensor. Because `==` adds a
    layer too, compare two tensors with `is`.

    Attributes:
        info: The tensor's shape, type and quantisation.

    Examples:
        >>> x = armpy.Network().add_input("x", armpy.TensorInfo((2, 3)))
        >>> np.tanh(x + 1).sum(axes=1)
        <Tensor float32[2]>
        >>> x[:, 1:] > 0
        <Tensor bool[2, 2]>
    """

    __slots__ = ("_link", "_producer", "constant", "info")

    def __init__(
        self,
        network: Network,
        info: TensorInfo,
        producer: Layer | None = None,
        constant: Constant | None = None,
    ) -> None:
        self._link, self.info, self.constant = network._link, info, constant
        # This link is weak, because the layer holds its outputs and a cycle would be freed late.
        self._producer = weakref.ref(producer) if producer else None

    def __getstate__(self) -> tuple[Any, ...]:
        return self._link, self.info, self.constant, self.producer

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._link, self.info, self.constant, producer = state
        self._producer = weakref.ref(producer) if producer else None

    def __repr__(self) -> str:
        return f"<Tensor {self.info}>"

    @property
    def network(self) -> Network:
        """The network that this tensor belongs to.

        Raises:
            LifecycleError: The network has been freed. Its tensors keep it alive only until it is
                first loaded or planned.
        """
        return self._link.network()

    @network.setter
    def network(self, network: Network) -> None:
        self._link = network._link

    @property
    def producer(self) -> Layer | None:
        """The layer that makes this tensor, while the network holds that layer."""
        return self._producer() if self._producer else None

    @property
    def value(self) -> Array:
        """A constant's stored values, which must not be changed.

        Raises:
            UnsupportedError: The tensor is not a constant.
        """
        return self.constant.value if self.constant else self.network.read_values(self)

    def made_by(self, kind: type | tuple[type, ...]) -> Layer | None:
        """The layer that makes this tensor, if it is of this kind."""
        layer = self.producer
        return layer if layer and isinstance(layer.descriptor, kind) else None

    def apply(
        self, descriptor: Descriptor, *others: Any, output: TensorInfo | None = None
    ) -> Tensor:
        """Add a layer that has one output, with this tensor as its first input.

        Args:
            descriptor: The layer.
            *others: Its further inputs. An array among them becomes a constant.
            output: A description of the output, to choose its quantisation.

        Raises:
            InvalidLayerError: The tensors do not fit the layer, or it has several outputs.

        Examples:
            >>> x = armpy.Network().add_input("x", armpy.TensorInfo((1, 4)))
            >>> x.apply(armpy.layers.FullyConnectedDescriptor(), np.ones((4, 2), np.float32))
            <Tensor float32[1, 2]>
        """
        given = None if output is None else [output]
        results = self.network.add_layer(descriptor, self, *others, outputs=given)
        if len(results) != 1:
            raise descriptor.error(f"it has {len(results)} outputs, so use Network.add_layer")
        return results[0]

    def _as_tensor(self, value: Any) -> Tensor:
        return self.network.to_tensor(value)


@attrs.define(eq=False)
class Layer:
    """A node of a network: a descriptor with the tensors that it reads and writes.

    Attributes:
        descriptor: What the layer does.
        inputs: The tensors that it reads.
        outputs: The tensors that it writes.
        name: Its name in messages and profiles. The parts of an expanded layer share one.
        placement: Where it runs, once it has been assigned. Those parts share this too.
    """

    descriptor: Descriptor
    inputs: list[Tensor]
    outputs: list[Tensor]
    name: str
    placement: Placement | None = None

    @property
    def network(self) -> Network:
        return self.outputs[0].network


@attrs.frozen(eq=False)
class State:
    """A value that lasts between runs: read as an input and written as an output of one name."""

    name: str
    initial: Array


@attrs.frozen(eq=False)
class NamedResult:
    """A tensor as a model file names it, with the name and kind of the operator that writes it."""

    layer: str
    kind: str
    name: str
    tensor: Tensor


class Network:
    """A graph of layers, built by calling its methods and those of its tensors.

    Args:
        evaluate_constants: For armpy's own importers and optimizer. It computes a layer whose
            inputs are all constant, so that the results become constants and the layer is left out.
        sizes: For these too: the free sizes of the network that this one is made from.

    Attributes:
        inputs: The input tensors by name, states included.
        outputs: The output tensors by name, including those that update states.
        sizes: The free sizes that its shapes may hold.

    Examples:
        >>> network = armpy.Network()
        >>> x = network.add_input("x", armpy.TensorInfo((1, 2)))
        >>> network.add_output("y", np.maximum(x @ np.float32([[1, -1], [1, -1]]), 0))
        >>> armpy.load(network).run([[1, 2]])["y"]
        array([[3., 0.]], dtype=float32)
    """

    def __init__(
        self, evaluate_constants: LayerEvaluator | None = None, sizes: FreeSizes | None = None
    ) -> None:
        """With `evaluate_constants`, a layer whose inputs are all constant gives constants."""
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.states: list[State] = []
        self.layers: list[Layer] = []
        #: Filled by importers, for those who look inside a model. A copy starts without them.
        self.named_results: list[NamedResult] = []
        self.evaluate_constants = evaluate_constants
        self.sizes = sizes or FreeSizes()
        #: For importers: gives a tensor's values in the example, if that takes no run.
        self.foresee: Callable[[Tensor], Array | None] | None = None
        #: For importers: the states that no longer have the shape of their initial value.
        self.state_shapes: dict[str, Shape] = {}
        #: For importers: to this depth, a branch that sizes decide is still left to each run.
        self.open_branch_levels = 0
        self._values_read: dict[Tensor, Array] = {}
        self._link = NetworkLink(self)
        self._folding_growth = 0
        self._scope: tuple[str | None, Placement | None] = (None, None)

    def __repr__(self) -> str:
        return f"<Network {list(self.inputs)} -> {list(self.outputs)}, {len(self.layers)} layers>"

    def __getstate__(self) -> dict[str, Any]:
        """The layers come first, so that pickle meets them in order and does not recurse."""
        return {"layers": self.layers, **vars(self)}

    def unpin(self) -> None:
        """Stop the network's tensors from keeping it, and its weights, alive.

        They do so at first, so that one tensor is enough to go on building the network.
        """
        self._link.unpin()

    def add_input(self, name: str, info: TensorInfo) -> Tensor:
        """Add an input, and return its tensor.

        Args:
            name: The name under which a run is given its values.
            info: Its shape and type.

        Raises:
            InvalidLayerError: The name is taken, or `info` is not a `TensorInfo`.
        """
        if name in self.inputs:
            raise InvalidLayerError(f"the network already has an input named {name!r}")
        if not isinstance(info, TensorInfo):
            raise InvalidLayerError(f"input {name!r} is described by a TensorInfo, not {info!r}")
        self.inputs[name] = Tensor(self, info)
        if not self.sizes.readings:
            self.sizes.input_count = len(self.sizes.variables)
        return self.inputs[name]

    def add_output(self, name: str, tensor: Tensor) -> None:
        """Make a tensor an output of the network, or the next value of a state.

        Args:
            name: The name under which a run returns it, or the name of a state.
            tensor: A tensor of this network.

        Raises:
            InvalidLayerError: The name is taken, the tensor belongs to another network, or its
                shape or type is not the state's.
        """
        if name in self.outputs:
            raise InvalidLayerError(f"the network already has an output named {name!r}")
        tensor = self.to_tensor(tensor)
        if any(state.name == name for state in self.states):
            held = self.inputs[name]
            if (held.shape, held.dtype) != (tensor.shape, tensor.dtype):
                raise InvalidLayerError(f"state {name!r} holds {held.info}, not {tensor.info}")
        self.outputs[name] = tensor

    def add_state(
        self, name: str, initial: npt.ArrayLike, quantization: Quantization | None = None
    ) -> Tensor:
        """Add a value that a session keeps between runs, and return the tensor that reads it.

        A later `add_output` of the same name gives the value for the next run.

        Args:
            name: The state's name.
            initial: Its value in the first run and after `Session.reset_state`. This also fixes its
                shape and type.
            quantization: What its integers stand for, if it is quantised.

        Raises:
            InvalidLayerError: An input or output has this name, or `initial` is no array of a
                tensor type.

        Examples:
            >>> network = armpy.Network()
            >>> count = network.add_state("count", np.int32(0)) + 1
            >>> network.add_output("count", count)
            >>> network.add_output("y", count)
            >>> session = armpy.load(network)
            >>> [session.run()["y"].item() for _ in range(3)]
            [1, 2, 3]
        """
        if name in self.outputs:
            raise InvalidLayerError(f"add the state {name!r} before the output that updates it")
        value = _own_copy(initial)
        shape = self.state_shapes.get(name, value.shape)
        tensor = self.add_input(name, TensorInfo(shape, value.dtype, quantization))
        self.states.append(State(name, value))
        return tensor

    def add_constant(
        self, value: npt.ArrayLike, quantization: Quantization | None = None
    ) -> Tensor:
        """Add a constant, such as a layer's weights, and return its tensor.

        Args:
            value: The values, which are copied. The tensor has the type that NumPy gives them.
            quantization: What the integers stand for, if they are quantised.

        Raises:
            InvalidLayerError: `value` is no array of a tensor type, or the quantisation does not
                fit it.
        """
        array = _own_copy(value)
        return self.share_constant(
            Constant.of(array), TensorInfo(array.shape, array.dtype, quantization)
        )

    def share_constant(self, constant: Constant, info: TensorInfo) -> Tensor:
        """Add a constant that other networks may hold too, without copying it."""
        return Tensor(self, _marked(info, constant=True), constant=constant)

    def fill(self, info: TensorInfo, value: float) -> Tensor:
        """A tensor that holds one real value throughout."""
        dtype = DataType.FLOAT32 if info.quantization else info.dtype
        [filled] = self.add_layer(ElementwiseDescriptor(lambda: value, info.shape, dtype))
        return filled.encoded(info)

    def to_tensor(self, value: Any) -> Tensor:
        """A tensor of this network as it is, and anything else as a constant."""
        if type(value) is Size:
            return self.fill(TensorInfo((), DataType.INT64), value)
        if not isinstance(value, Tensor):
            return self.add_constant(value)
        if value.network is not self:
            raise InvalidLayerError(f"{value} belongs to another network")
        return value

    def add_layer(
        self,
        descriptor: Descriptor,
        *inputs: Any,
        outputs: Sequence[TensorInfo] | None = None,
        name: str | None = None,
    ) -> list[Tensor]:
        """Add a layer, and return its output tensors.

        Args:
            descriptor: The layer.
            *inputs: Its input tensors. An array among them becomes a constant.
            outputs: A description of each output, to choose its quantisation.
            name: Its name in messages and profiles. By default, one is made from its kind.

        Raises:
            InvalidLayerError: The inputs or the outputs do not fit the layer, or a tensor belongs
                to another network.

        Examples:
            >>> network = armpy.Network()
            >>> x = network.add_input("x", armpy.TensorInfo((5, 2)))
            >>> network.add_layer(armpy.layers.SplitDescriptor((2, 3), 0), x)
            [<Tensor float32[2, 2]>, <Tensor float32[3, 2]>]
        """
        if not isinstance(descriptor, Descriptor):
            raise InvalidLayerError(f"{descriptor!r} is not a layer descriptor")
        tensors = [self.to_tensor(each) for each in inputs]
        infos = descriptor.resolve_outputs([tensor.info for tensor in tensors], outputs)
        return self._append(descriptor, tensors, infos, name)

    def repeat_layer(
        self, layer: Layer, inputs: Sequence[Tensor], resize: Callable[[Any], Any] | None = None
    ) -> list[Tensor]:
        """Add a copy of any network's layer, on inputs of the same shapes and types."""
        descriptor, infos = layer.descriptor, [output.info for output in layer.outputs]
        if resize:
            descriptor, infos = resize(descriptor), resize(infos)
        with self.named(layer.name, layer.placement):
            return self._append(descriptor, list(inputs), infos, None)

    def _append(
        self,
        descriptor: Descriptor,
        inputs: list[Tensor],
        infos: list[TensorInfo],
        name: str | None,
    ) -> list[Tensor]:
        if (constants := self._fold(descriptor, inputs, infos)) is not None:
            return constants
        scope_name, placement = self._scope
        name = name or scope_name or f"{descriptor.kind}_{len(self.layers)}"
        layer = Layer(descriptor, inputs, [], name, placement)
        layer.outputs = [Tensor(self, _marked(info, constant=False), layer) for info in infos]
        self.layers.append(layer)
        return list(layer.outputs)

    def _fold(
        self, descriptor: Descriptor, inputs: list[Tensor], infos: list[TensorInfo]
    ) -> list[Tensor] | None:
        sources = [tensor.constant for tensor in inputs if tensor.constant]
        if not self.evaluate_constants or len(sources) < len(inputs):
            return None
        if isinstance(descriptor, DrivenDescriptor):
            return None
        input_infos = [tensor.info for tensor in inputs]
        if not can_fold(descriptor, input_infos, infos):
            return None
        growth = sum(info.nbytes for info in infos) - sum(x.info.nbytes for x in set(inputs))
        self._folding_growth += max(growth, 0)
        check_total_bytes(self._folding_growth, "the folded constants")
        constants = folded_constants(
            self.evaluate_constants, descriptor, sources, input_infos, infos
        )
        return list(map(self.share_constant, constants, infos))

    def next_label(self, read: Tensor | None = None) -> str:
        """The label for a reading of a tensor, or else of the layer that is being named."""
        if read is None:
            return self.sizes.next_label(self._scope[0] or "")
        names = (name for name, each in self.inputs.items() if each is read)
        name = read.producer.name if read.producer else next(names, "")
        return self.sizes.next_label(f"{name}, {example(read.size)} of {read.dtype}")

    def add_driven_layer(
        self,
        descriptor: DrivenDescriptor,
        inputs: Sequence[Tensor],
        expected: Sequence[int],
        label: str = "",
    ) -> list[Tensor]:
        """Add a layer that the runtime runs itself, with what its reading is expected to give."""
        assert descriptor.reading == len(self.sizes.readings)
        read = inputs[0] if isinstance(descriptor, ReadDescriptor) else None
        self.sizes.add_reading(expected, label or self.next_label(read))
        results = self.add_layer(descriptor, *inputs)
        self.outputs[reading_name(descriptor.reading)] = results[0]
        return results

    def read_sizes(self, tensor: Tensor, guess: Sequence[int], name: str = "size") -> Shape:
        """Turn the elements of a small integer tensor into free sizes, which each run reads back.

        Args:
            tensor: A tensor of integers or Booleans, with a fixed number of elements.
            guess: A likely value for each element. The first plan is made for these.
            name: What messages call the sizes.
        """
        examples = self._next_reading(tensor) or example(tuple(guess))
        found = tuple(self.sizes.add_variable(name, each) for each in examples)
        self.add_driven_layer(ReadDescriptor(len(self.sizes.readings)), [tensor], found)
        return found

    def read_values(self, tensor: Tensor) -> Array:
        """The values that a run has found in a small tensor. Other values need another plan."""
        if tensor not in self._values_read:
            if (observed := self._next_reading(tensor)) is None:
                raise NotConstantError(tensor)
            self.add_driven_layer(ReadDescriptor(len(self.sizes.readings)), [tensor], observed)
            self._values_read[tensor] = values_of_reading(observed, pinned(tensor.info))
        return self._values_read[tensor]

    def _next_reading(self, tensor: Tensor) -> tuple[int, ...] | None:
        observed = self.sizes.observed.get(self.next_label(tensor))
        if observed is not None or not self.foresee:
            return observed
        values = self.foresee(tensor)
        return None if values is None else reading_of_values(values)

    def named(self, name: str, placement: Placement | None = None) -> _Naming:
        """Give this name to the layers that are added meanwhile."""
        return _Naming(self, (name, placement), self._scope)

    def note_results(self, layer: str, kind: str, results: Mapping[str, object]) -> None:
        """Record what a file's operator wrote, leaving out what is no tensor, such as a list."""
        self.named_results += [
            NamedResult(layer, kind, name, each)
            for name, each in results.items()
            if isinstance(each, Tensor)
        ]

    def prune(self) -> None:
        """Drop the layers that no output depends on."""
        live = {tensor.producer for tensor in self.outputs.values()}
        for layer in reversed(self.layers):
            if layer in live:
                live.update(tensor.producer for tensor in layer.inputs)
        self.layers = [layer for layer in self.layers if layer in live]

    def add_network(
        self,
        other: Network,
        inputs: dict[str, Tensor],
        resize: Callable[[Any], Any] | None = None,
    ) -> dict[str, Tensor]:
        """Repeat another network's layers on these inputs, and return its outputs by name.

        `resize` replaces the free sizes in a descriptor or in a list of infos.
        """
        twins = {other.inputs[name]: tensor for name, tensor in inputs.items()}

        def twin(tensor: Tensor) -> Tensor:
            if tensor.constant and tensor not in twins:
                twins[tensor] = self.share_constant(tensor.constant, tensor.info)
            return twins[tensor]

        for layer in other.layers:
            results = self.repeat_layer(layer, [twin(tensor) for tensor in layer.inputs], resize)
            twins.update(zip(layer.outputs, results, strict=True))
        return {name: twin(tensor) for name, tensor in other.outputs.items()}

    def copy(self, evaluate_constants: LayerEvaluator | None = None) -> Network:
        """An independent network that shares this one's constants. Both are then unpinned."""
        result = Network(evaluate_constants or self.evaluate_constants, self.sizes)
        result.unpin()
        self.unpin()
        result.states, result.state_shapes = list(self.states), self.state_shapes
        for name, tensor in self.inputs.items():
            result.add_input(name, _marked(tensor.info, constant=False))
        result.outputs = result.add_network(self, result.inputs)
        result.prune()
        return result


@attrs.define
class _Naming:
    """The context of `Network.named`. It is entered for every layer, and contextlib's is slower."""

    network: Network
    inner: tuple[str | None, Placement | None]
    outer: tuple[str | None, Placement | None]

    def __enter__(self) -> None:
        self.network._scope = self.inner

    def __exit__(self, *exception: object) -> None:
        self.network._scope = self.outer


def _own_copy(value: npt.ArrayLike) -> Array:
    """A contiguous copy in the machine's byte order."""
    try:
        array = np.array(value, order="C")
    except ValueError as error:
        raise InvalidLayerError(f"a constant must be an array: {error}") from None
    return array.astype(DataType(array.dtype).numpy, copy=False)


def _marked(info: TensorInfo, constant: bool) -> TensorInfo:
    return info if info.constant == constant else attrs.evolve(info, constant=constant)
