"""A tensor of a network, whose operators add layers to that network."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from armpy import layers
from armpy.errors import InvalidLayerError, UnsupportedError
from armpy.expressions import Operators, Symbol, call, trace
from armpy.layers.views import slice_for_index
from armpy.network.constant import Constant
from armpy.tensor import Array, DataType, Quantization, Shape, TensorInfo

if TYPE_CHECKING:
    from armpy.network.graph import Layer, Network


class NotConstantError(UnsupportedError):
    """A tensor's value was needed while planning, but only a run can give it."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__("a shape or an option depends on values that only a run can compute")
        self.tensor, self._network = tensor, tensor.network  # the planner will look at both


class Tensor(Operators):
    """An input, a constant, or a layer's output. Compare two with `is`: `==` adds a layer."""

    __slots__ = ("_owner", "_producer", "constant", "info")

    def __init__(
        self,
        network: Network,
        info: TensorInfo,
        producer: Layer | None = None,
        constant: Constant | None = None,
    ) -> None:
        self._owner, self.info, self.constant = network._owner, info, constant
        # The network holds the layer, and the layer holds its outputs.
        self._producer = weakref.ref(producer) if producer else None

    def __getstate__(self) -> tuple[Any, ...]:
        return self._owner, self.info, self.constant, self.producer

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._owner, self.info, self.constant, producer = state
        self._producer = weakref.ref(producer) if producer else None

    def __repr__(self) -> str:
        return f"<Tensor {self.info}>"

    @property
    def network(self) -> Network:
        return self._owner.network()

    @network.setter
    def network(self, network: Network) -> None:
        self._owner = network._owner

    @property
    def producer(self) -> Layer | None:
        """The layer that makes this tensor, while the network holds that layer."""
        return self._producer() if self._producer else None

    @property
    def shape(self) -> Shape:
        return self.info.shape

    @property
    def dtype(self) -> DataType:
        return self.info.dtype

    @property
    def rank(self) -> int:
        return len(self.info.shape)

    @property
    def size(self) -> int:
        return self.info.size

    @property
    def value(self) -> Array:
        """A constant's stored values, not to be changed."""
        if self.constant is None:
            raise NotConstantError(self)
        return self.constant.value

    def made_by(self, kind: type | tuple[type, ...]) -> Layer | None:
        """The layer that makes this tensor, if it is of this kind."""
        layer = self.producer
        return layer if layer and isinstance(layer.descriptor, kind) else None

    def apply(
        self, descriptor: layers.Descriptor, *others: Any, output: TensorInfo | None = None
    ) -> Tensor:
        """Add a layer of one output, with this tensor as its first input."""
        given = None if output is None else [output]
        results = self.network.add_layer(descriptor, self, *others, outputs=given)
        if len(results) != 1:
            raise descriptor.error(f"it has {len(results)} outputs, so use Network.add_layer")
        return results[0]

    def map(self, function: Callable[..., Any], *others: Any) -> Tensor:
        """Apply a Python function to each stored element of this tensor and of `others`.

        The function is traced once. A parameter named `index` gets the element's flat position.
        """
        return self.apply(layers.ElementwiseDescriptor(trace(function, 1 + len(others))), *others)

    def _operate(self, name: str, *operands: Any) -> Tensor:
        tensors = {
            position: self.network.to_tensor(operand)
            for position, operand in enumerate(operands)
            if not isinstance(operand, int | float | np.generic | None)
        }

        def formula(*symbols: Symbol) -> Symbol:
            traced = dict(zip(tensors, symbols, strict=True))
            return call(name, *(traced.get(i, operand) for i, operand in enumerate(operands)))

        first, *others = (x.decoded() if x.info.quantization else x for x in tensors.values())
        return first.map(formula, *others)

    def __matmul__(self, other: Any) -> Tensor:
        return self.apply(layers.BatchMatMulDescriptor(), other)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.shape:
            raise InvalidLayerError("a tensor of rank 0 has no rows to iterate over")
        return (self[row] for row in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Tensor:
        """Index with integers, slices, None and one ellipsis, as in NumPy."""
        items = list(key) if isinstance(key, tuple) else [key]
        try:
            if not all(item is None or item is ... or _is_index(item) for item in items):
                raise IndexError("use the Gather layer to index with a tensor or a list")
            shape = np.broadcast_to(False, self.shape)[key].shape
        except (IndexError, TypeError, ValueError) as error:
            raise InvalidLayerError(f"{self.info} cannot be indexed so: {error}") from None
        piece = slice_for_index(self.shape, items)
        if piece.size == self.shape and set(piece.steps) <= {1}:
            return self.reshape(*shape)
        return self.apply(piece).reshape(*shape)

    def reshape(self, *shape: int) -> Tensor:
        return self if shape == self.shape else self.apply(layers.ReshapeDescriptor(shape))

    def transpose(self, *permutation: int) -> Tensor:
        if permutation == tuple(range(self.rank)):
            return self
        return self.apply(layers.TransposeDescriptor(permutation))

    def cast(self, dtype: DataType | str) -> Tensor:
        """Convert the stored values; the result is never quantised."""
        return self.stored() if self.dtype == dtype else self.map(lambda x: x.cast(dtype))

    def bitcast(self, dtype: DataType | str) -> Tensor:
        """The same bytes read as another type, as by NumPy's `view`."""
        return self.apply(layers.BitcastDescriptor(dtype))

    def along(self, axis: int, rank: int) -> Tensor:
        """This vector, laid along one axis so that it broadcasts with a tensor of that rank."""
        if self.rank != 1 or not -rank <= axis < rank:
            raise InvalidLayerError(f"{self.info} cannot lie along axis {axis} of rank {rank}")
        return self.reshape(*(self.size if i == axis % rank else 1 for i in range(rank)))

    def filled(self, value: Any, key: Any = ...) -> Tensor:
        """A copy whose elements at `key` hold one value, converted to this type."""
        value, chosen = self.network.to_tensor(value).reshape(), np.zeros(self.shape, bool)
        try:
            chosen[key] = True
        except (IndexError, TypeError, ValueError) as error:
            raise InvalidLayerError(f"{self.info} cannot be indexed so: {error}") from None
        value = value.encoded(self.info).stored()
        merged = self.map(lambda old, new, mask: call("where", mask, new, old), value, chosen)
        return merged.labelled(self.info.quantization)

    def reduce(
        self, operation: str, axes: Any = None, keep_dims: bool = False, **options: Any
    ) -> Tensor:
        """Reduce over one axis, several or all. `options` are `ddof` and `output_type`."""
        return self.apply(layers.ReduceDescriptor(operation, axes, keep_dims, **options))

    sum = functools.partialmethod(reduce, "sum")
    mean = functools.partialmethod(reduce, "mean")
    max = functools.partialmethod(reduce, "max")
    min = functools.partialmethod(reduce, "min")

    def labelled(self, quantization: Quantization | None) -> Tensor:
        """The same integers, said to have this quantisation."""
        if quantization == self.info.quantization:
            return self
        output = TensorInfo(self.shape, self.dtype, quantization)
        return self.apply(layers.ReshapeDescriptor(self.shape), output=output)

    def stored(self) -> Tensor:
        """The same integers, with their quantisation forgotten."""
        return self.labelled(None)

    def decoded(self) -> Tensor:
        """The real values: quantised tensors and 16-bit floats become float32."""
        quantization = self.info.quantization
        if quantization is None:
            return self.cast(DataType.FLOAT32) if self.dtype.is_half else self
        whole = DataType.INT32 if self.dtype.itemsize < 4 else self.dtype
        return self._map_quantized(
            lambda x, scale, zero: (x.cast(whole) - zero).cast(DataType.FLOAT32) * scale,
            quantization,
        )

    def encoded(self, like: TensorInfo, *, ties_to_even: bool = False) -> Tensor:
        """The real values, stored with the type and quantisation of `like`. Ties round away."""
        dtype, quantization = like.dtype, like.quantization
        if (dtype, quantization) == (self.dtype, self.info.quantization):
            return self
        real = self.decoded()
        if quantization is None:
            return real.cast(dtype)
        rounding = "round" if ties_to_even else "round_away"
        return real._map_quantized(
            lambda x, scale, zero: (call(rounding, x / scale) + zero).cast(dtype), quantization
        ).labelled(quantization)

    def _map_quantized(self, function: Callable[..., Symbol], quantization: Quantization) -> Tensor:
        scales, zeros = quantization.scales(self.rank), quantization.zero_points(self.rank)
        if quantization.axis is None:
            return self.map(lambda x: function(x, scales[()], zeros[()]))
        return self.map(function, scales, zeros)


def _is_index(item: object) -> bool:
    return isinstance(item, int | np.integer | slice) and not isinstance(item, bool)
