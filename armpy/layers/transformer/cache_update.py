"""The CacheUpdate layer, which adds a step's keys or values to those of the earlier steps."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.expressions import Symbol, call
from armpy.layers.movement.concat import ConcatDescriptor
from armpy.layers.movement.flat_indices import look_up
from armpy.layers.positions import positions
from armpy.layers.transformer.head_layout import HeadLayout, heads_first, heads_first_shape
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.sizes import largest
from armpy.tensor import MAX_ELEMENTS, TensorInfo


@attrs.frozen
class CacheUpdateDescriptor(Descriptor):
    """Writes new rows into a cache of keys or values, at a place of its own for each sequence.

    The inputs are the past cache, of shape (batch, heads, held, size), the new rows, of the same
    type, and an integer start for each sequence, of shape (batch,). The output has the shape
    (batch, heads, capacity, size). For each sequence, it holds the past rows before the start, then
    the new rows, and then zeros. A first step takes a past cache that holds no rows.

    Attributes:
        capacity: How many rows the output has, at least as many as are held. None is as many.
        rows_layout: The order of the new rows' axes. The cache has its heads first.
        keeps_later_rows: Past rows that lie after the new ones stay, and do not become zeros.
        circular: The cache is a ring. Starts are taken modulo its capacity, and rows that pass its
            end go on at its beginning. It needs `keeps_later_rows`, and no other capacity.

    Raises:
        InvalidLayerError: If the shapes or types do not fit, or the capacity is too small.
        InputError: If a start is negative, lies beyond the rows held, or leaves too little room for
            the new rows. A ring takes any start. It is raised when the result is read.

    Examples:
        >>> past, rows = np.float32([[[[1], [2], [3]]]]), np.float32([[[[7]]]])
        >>> layer = armpy.layers.CacheUpdateDescriptor(capacity=4)
        >>> armpy.run_layer(layer, past, rows, np.int32([2]), backend="CpuRef").ravel().tolist()
        [1.0, 2.0, 7.0, 0.0]
    """

    input_counts = (3, 3)

    capacity: int | None = None
    rows_layout: HeadLayout | str = HeadLayout.HEADS_FIRST
    keeps_later_rows: bool = False
    circular: bool = False

    def validate(self) -> None:
        if self.circular and (self.capacity is not None or not self.keeps_later_rows):
            raise self.error("a circular cache keeps its later rows and its capacity")

    def new_row_count(self, rows: TensorInfo) -> int:
        """How many rows each head gains, where the second input is this."""
        return heads_first_shape(rows.shape, self.rows_layout)[2]

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        past, rows, starts = inputs
        if past.rank != 4 or rows.rank != 4:
            raise self.error(f"the cache and its new rows have rank 4, not {past} and {rows}")
        if (past.dtype, past.quantization) != (rows.dtype, rows.quantization) or past.is_per_axis:
            raise self.error(f"{past} and {rows} must share their type, and any one scale")
        (batch, heads, held, size), count = past.shape, self.new_row_count(rows)
        if heads_first_shape(rows.shape, self.rows_layout) != (batch, heads, count, size):
            raise self.error(f"the rows {rows} do not fit the cache {past}")
        if not starts.dtype.is_integer or starts.shape != (batch,):
            raise self.error(f"it takes an integer start for each sequence of {past}, not {starts}")
        capacity = held if self.capacity is None else self.capacity
        if capacity < held or capacity < count:
            raise self.error(f"a capacity of {capacity} is too small for {past} and {rows}")
        return [past.with_shape((batch, heads, capacity, size))]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        """The basic form is not quantised, so that all the bits of a zero are 0."""
        return not inputs[0].quantization

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        past, rows, starts = inputs
        network, count = past.network, self.new_row_count(rows.info)
        (batch, heads, held, size), capacity = past.shape, outputs[0].shape[2]
        rows = heads_first(rows, self.rows_layout)
        zeros = network.fill(past.info.with_shape((batch, heads, 1, size)), 0)

        def source(start: Symbol, place: Symbol) -> Symbol:
            """The row to take, among the past ones, the new ones and the zeros."""
            if self.circular:
                ring = largest(capacity, 1)
                step = (place - start % ring) % ring
                return call("where", step < count, held + step, place)
            is_kept = place < (held if self.keeps_later_rows else start)
            is_new = (place >= start) & (place < start + count)
            row = call("where", is_kept, place, held + count)
            row = call("where", is_new, held + place - start, row)
            fits = (start >= 0) & (start <= held) & (start <= capacity - count)
            return call("where", fits, row, MAX_ELEMENTS)  # which the lookup reports

        sources = starts.cast("int64")[:, None].map(source, positions(network, capacity))
        candidates = past.apply(ConcatDescriptor(2), rows, zeros)
        return [look_up(self, candidates, sources, axis=2, batch_dims=1)]
