"""The operators and methods with which a tensor adds layers to its network."""

from __future__ import annotations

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
from armpy.network.primitives.slice import indexed_shape, is_basic_index, slice_for_index
from armpy.network.primitives.transpose import TransposeDescriptor
from armpy.sizes import Size, holds_sizes, same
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
        """The size of each axis."""
        return self.info.shape

    @property
    def dtype(self) -> DataType:
        """The type of the stored elements."""
        return self.info.dtype

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.info.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.info.size

    def map(self, function: Callable[..., Any], *others: Any) -> Self:
        """Apply a Python function to each element, as one layer.

        The function sees stored values, so a quantised tensor gives it plain integers.

        Args:
            function: It takes an element of each tensor, and may use Python's operators and NumPy's
                elementwise functions. It is called once, to record what it does. A parameter named
                `index` gets the element's flat position in the output.
            *others: Further tensors or arrays, which are broadcast with this one.

        Raises:
            InvalidLayerError: The function cannot be traced, for example because it branches on a
                value, or the shapes do not broadcast.

        Examples:
            >>> network = armpy.Network()
            >>> x = network.add_input("x", armpy.TensorInfo((3,)))
            >>> network.add_output("y", x.map(lambda value, index: value * index))
            >>> armpy.load(network).run([5, 5, 5])["y"]
            array([ 0.,  5., 10.], dtype=float32)
        """
        return self.apply(ElementwiseDescriptor(trace(function, 1 + len(others))), *others)

    def _operate(self, name: str, *operands: Any) -> Self:
        tensors = {
            position: self._as_tensor(operand)
            for position, operand in enumerate(operands)
            if not isinstance(operand, int | float | np.generic | Size | None)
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
            if not is_basic_index(items):
                raise IndexError("use the Gather layer to index with a tensor or a list")
            piece = slice_for_index(self.shape, items)
        except (IndexError, TypeError, ValueError) as error:
            raise InvalidLayerError(f"{self.info} cannot be indexed so: {error}") from None
        picked = self if piece.keeps_all(self.shape) else self.apply(piece)
        return picked.reshape(*indexed_shape(piece.size, items))

    def reshape(self, *shape: int) -> Self:
        """The same elements in another shape.

        Args:
            *shape: The new sizes. One may be -1, which stands for whatever size is left.

        Raises:
            InvalidLayerError: The shape holds another number of elements.
        """
        return self if same(shape, self.shape) else self.apply(ReshapeDescriptor(shape))

    def transpose(self, *permutation: int) -> Self:
        """The tensor with its axes in another order.

        Args:
            *permutation: For each axis of the result, the axis of this tensor that it comes from.

        Raises:
            InvalidLayerError: It does not name each axis exactly once.
        """
        if permutation == tuple(range(self.rank)):
            return self
        return self.apply(TransposeDescriptor(permutation))

    def take(self, indices: Any, axis: int = 0) -> Self:
        """The slices along `axis` that `indices` name, as by NumPy's `take`."""
        return self.apply(GatherDescriptor(axis), indices)

    def cast(self, dtype: DataType | str) -> Self:
        """Convert the stored values to another type. The result is never quantised.

        A float that becomes an integer is truncated and saturated, and NaN gives 0. An integer that
        becomes a narrower one wraps.

        Args:
            dtype: The new type.

        Raises:
            InvalidLayerError: The type is unknown.
        """
        return self.stored() if self.dtype == dtype else self.map(lambda x: x.cast(dtype))

    def bitcast(self, dtype: DataType | str) -> Self:
        """Read the same bytes as another type, as NumPy's `view` does.

        Args:
            dtype: The new type. If it has another size, the last axis grows or shrinks.

        Raises:
            InvalidLayerError: Either type is Boolean, or the last axis does not hold a whole number
                of the new elements.
        """
        return self.apply(BitcastDescriptor(dtype))

    def along(self, axis: int, rank: int) -> Self:
        """Reshape a vector so that it broadcasts along one axis of a larger tensor.

        Args:
            axis: The axis that gets the vector's length. All others get a size of 1.
            rank: The larger tensor's number of axes.

        Raises:
            InvalidLayerError: This tensor is not a vector, or the axis is out of range.
        """
        if self.rank != 1 or not -rank <= axis < rank:
            raise InvalidLayerError(f"{self.info} cannot lie along axis {axis} of rank {rank}")
        return self.reshape(*(self.size if i == axis % rank else 1 for i in range(rank)))

    def filled(self, value: Any, key: Any = ...) -> Self:
        """A copy in which some elements, or all, are replaced by one value.

        Args:
            value: A real number, or a tensor of one element. It is converted to this tensor's type
                and quantisation.
            key: A NumPy index that selects the elements.

        Raises:
            InvalidLayerError: The index does not fit the shape, or `value` is not one element.
        """
        items = list(key) if isinstance(key, tuple) else [key]
        value = self._as_tensor(value).reshape().encoded(self.info).stored()
        try:
            if is_basic_index(items) and holds_sizes((self.shape, [*map(_bounds, items)])):
                piece = slice_for_index(self.shape, items)
                merged = self.map(
                    lambda old, new, index: call("where", piece.takes(index, self.shape), new, old),
                    value,
                )
            else:
                chosen = np.zeros(self.shape, bool)
                chosen[key] = True
                merged = self.map(
                    lambda old, new, mask: call("where", mask, new, old), value, chosen
                )
        except (IndexError, TypeError, ValueError) as error:
            raise InvalidLayerError(f"{self.info} cannot be indexed so: {error}") from None
        return merged.labelled(self.info.quantization)

    def reduce(
        self, operation: str, axes: Any = None, keep_dims: bool = False, **options: Any
    ) -> Self:
        """Combine the elements along some axes.

        Args:
            operation: The name of a `ReduceOperation`, such as "sum", "prod" or "variance".
            axes: One axis or several. None means all.
            keep_dims: Whether the reduced axes stay, with a size of 1.
            **options: `output_type` converts the result. For a variance or a standard deviation,
                `ddof` is subtracted from the count that it divides by.

        Raises:
            InvalidLayerError: The operation is unknown, or an axis is out of range or listed twice.
        """
        return self.apply(ReduceDescriptor(operation, axes, keep_dims, **options))

    def sum(self, axes: Any = None, keep_dims: bool = False, **options: Any) -> Self:
        """The sum over some axes. This is `reduce("sum", ...)`.

        Args:
            axes: One axis or several. None means all.
            keep_dims: Whether the reduced axes stay, with a size of 1.
            **options: `output_type`, as for `reduce`.

        Raises:
            InvalidLayerError: An axis is out of range or listed twice.
        """
        return self.reduce("sum", axes, keep_dims, **options)

    def mean(self, axes: Any = None, keep_dims: bool = False, **options: Any) -> Self:
        """The mean over some axes. This is `reduce("mean", ...)`.

        Args:
            axes: One axis or several. None means all.
            keep_dims: Whether the reduced axes stay, with a size of 1.
            **options: `output_type`, as for `reduce`.

        Raises:
            InvalidLayerError: An axis is out of range or listed twice.
        """
        return self.reduce("mean", axes, keep_dims, **options)

    def max(self, axes: Any = None, keep_dims: bool = False, **options: Any) -> Self:
        """The largest value over some axes. This is `reduce("max", ...)`.

        Args:
            axes: One axis or several. None means all.
            keep_dims: Whether the reduced axes stay, with a size of 1.
            **options: `output_type`, as for `reduce`.

        Raises:
            InvalidLayerError: An axis is out of range or listed twice.
        """
        return self.reduce("max", axes, keep_dims, **options)

    def min(self, axes: Any = None, keep_dims: bool = False, **options: Any) -> Self:
        """The smallest value over some axes. This is `reduce("min", ...)`.

        Args:
            axes: One axis or several. None means all.
            keep_dims: Whether the reduced axes stay, with a size of 1.
            **options: `output_type`, as for `reduce`.

        Raises:
            InvalidLayerError: An axis is out of range or listed twice.
        """
        return self.reduce("min", axes, keep_dims, **options)

    def labelled(self, quantization: Quantization | None) -> Self:
        """The same stored integers with another quantisation. No value is converted.

        Args:
            quantization: What the integers stand for, or None to make them plain.

        Raises:
            InvalidLayerError: The quantisation does not fit the tensor's type or shape.
        """
        if quantization == self.info.quantization:
            return self
        output = TensorInfo(self.shape, self.dtype, quantization)
        return self.apply(ReshapeDescriptor(self.shape), output=output)

    def stored(self) -> Self:
        """The same integers, with their quantisation forgotten."""
        return self.labelled(None)

    def decoded(self) -> Self:
        """The real values. Quantised tensors and 16-bit floats become float32, and others stay."""
        quantization = self.info.quantization
        if quantization is None:
            return self.cast(DataType.FLOAT32) if self.dtype.is_half else self
        whole = DataType.INT32 if self.dtype.itemsize < 4 else self.dtype
        return self._map_quantized(
            lambda x, scale, zero: (x.cast(whole) - zero).cast(DataType.FLOAT32) * scale,
            quantization,
        )

    def encoded(self, like: TensorInfo, *, ties_to_even: bool = False) -> Self:
        """The real values, stored with another type and quantisation.

        Quantised results are rounded to the nearest step, and saturate.

        Args:
            like: Gives the type and the quantisation. Its shape is ignored.
            ties_to_even: Whether a value halfway between two steps goes to the even one. By default
                it goes away from zero.

        Raises:
            InvalidLayerError: A quantisation per axis does not fit this tensor's shape.
        """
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


def _bounds(item: Any) -> Any:
    return (item.start, item.stop, item.step) if isinstance(item, slice) else item
