"""The operators and methods with which a tensor adds layers to its network."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from armpy.errors import InvalidLayerError
from armpy.expressions import Operators, Symbol, call, trace
from armpy.network.descriptor import Descriptor
from armpy.network.primitives.bitcast import BitcastDescriptor
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.network.primitives.gather import GatherDescriptor
from armpy.network.primitives.matmul import BatchMatMulDescriptor
from armpy.network.primitives.reduce import ReduceDescriptor
from armpy.network.primitives.reshape import ReshapeDescriptor
from armpy.network.primitives.slice import slice_for_index
from armpy.network.primitives.transpose import TransposeDescriptor
from armpy.tensor import DataType, Quantization, Shape, TensorInfo


class TensorMethods(Operators):
    """Every method of `Tensor` that adds a layer. `graph.py` supplies the rest."""

    __slots__ = ()

    info: TensorInfo

    def apply(self, descriptor: Descriptor, *others: Any, output: TensorInfo | None = None) -> Self:
        raise NotImplementedError

    def _as_tensor(self, value: Any) -> Self:
        raise NotImplementedError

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

    def map(self, function: Callable[..., Any], *others: Any) -> Self:
        """Apply a Python function to each stored element of this tensor and of `others`.

        The function is traced once. A parameter named `index` gets the element's flat position.
        """
        return self.apply(ElementwiseDescriptor(trace(function, 1 + len(others))), *others)

    def _operate(self, name: str, *operands: Any) -> Self:
        tensors = {
            position: self._as_tensor(operand)
            for position, operand in enumerate(operands)
            if not isinstance(operand, int | float | np.generic | None)
        }

        def formula(*symbols: Symbol) -> Symbol:
            traced = dict(zip(tensors, symbols, strict=True))
            return call(name, *(traced.get(i, operand) for i, operand in enumerate(operands)))

        first, *others = (x.decoded() if x.info.quantization else x for x in tensors.values())
        return first.map(formula, *others)

    def __matmul__(self, other: Any) -> Self:
        return self.apply(BatchMatMulDescriptor(), other)

    def __iter__(self) -> Iterator[Self]:
        if not self.shape:
            raise InvalidLayerError("a tensor of rank 0 has no rows to iterate over")
        return (self[row] for row in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Self:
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

    def reshape(self, *shape: int) -> Self:
        return self if shape == self.shape else self.apply(ReshapeDescriptor(shape))

    def transpose(self, *permutation: int) -> Self:
        if permutation == tuple(range(self.rank)):
            return self
        return self.apply(TransposeDescriptor(permutation))

    def take(self, indices: Any, axis: int = 0) -> Self:
        """The slices along `axis` that `indices` name, as by NumPy's `take`."""
        return self.apply(GatherDescriptor(axis), indices)

    def cast(self, dtype: DataType | str) -> Self:
        """Convert the stored values; the result is never quantised."""
        return self.stored() if self.dtype == dtype else self.map(lambda x: x.cast(dtype))

    def bitcast(self, dtype: DataType | str) -> Self:
        """The same bytes read as another type, as by NumPy's `view`."""
        return self.apply(BitcastDescriptor(dtype))

    def along(self, axis: int, rank: int) -> Self:
        """This vector, laid along one axis so that it broadcasts with a tensor of that rank."""
        if self.rank != 1 or not -rank <= axis < rank:
            raise InvalidLayerError(f"{self.info} cannot lie along axis {axis} of rank {rank}")
        return self.reshape(*(self.size if i == axis % rank else 1 for i in range(rank)))

    def filled(self, value: Any, key: Any = ...) -> Self:
        """A copy whose elements at `key` hold one value, converted to this type."""
        value, chosen = self._as_tensor(value).reshape(), np.zeros(self.shape, bool)
        try:
            chosen[key] = True
        except (IndexError, TypeError, ValueError) as error:
            raise InvalidLayerError(f"{self.info} cannot be indexed so: {error}") from None
        value = value.encoded(self.info).stored()
        merged = self.map(lambda old, new, mask: call("where", mask, new, old), value, chosen)
        return merged.labelled(self.info.quantization)

    def reduce(
        self, operation: str, axes: Any = None, keep_dims: bool = False, **options: Any
    ) -> Self:
        """Reduce over one axis, several or all. `options` are `ddof` and `output_type`."""
        return self.apply(ReduceDescriptor(operation, axes, keep_dims, **options))

    sum = functools.partialmethod(reduce, "sum")
    mean = functools.partialmethod(reduce, "mean")
    max = functools.partialmethod(reduce, "max")
    min = functools.partialmethod(reduce, "min")

    def labelled(self, quantization: Quantization | None) -> Self:
        """The same integers, said to have this quantisation."""
        if quantization == self.info.quantization:
            return self
        output = TensorInfo(self.shape, self.dtype, quantization)
        return self.apply(ReshapeDescriptor(self.shape), output=output)

    def stored(self) -> Self:
        """The same integers, with their quantisation forgotten."""
        return self.labelled(None)

    def decoded(self) -> Self:
        """The real values: quantised tensors and 16-bit floats become float32."""
        quantization = self.info.quantization
        if quantization is None:
            return self.cast(DataType.FLOAT32) if self.dtype.is_half else self
        whole = DataType.INT32 if self.dtype.itemsize < 4 else self.dtype
        return self._map_quantized(
            lambda x, scale, zero: (x.cast(whole) - zero).cast(DataType.FLOAT32) * scale,
            quantization,
        )

    def encoded(self, like: TensorInfo, *, ties_to_even: bool = False) -> Self:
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

    def _map_quantized(self, function: Callable[..., Symbol], quantization: Quantization) -> Self:
        scales, zeros = quantization.scales(self.rank), quantization.zero_points(self.rank)
        if quantization.axis is None:
            return self.map(lambda x: function(x, scales[()], zeros[()]))
        return self.map(function, scales, zeros)


def _is_index(item: object) -> bool:
    return isinstance(item, int | np.integer | slice) and not isinstance(item, bool)
