"""The StableHLO operators that converters leave in a file where TFLite has no match for them.

These are the ones that LiteRT has kernels for. They work on stored values, and ignore quantisation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tflite import ReduceWindowFunction

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.expressions import call
from armpy.formats.common.arguments import axes_of, fixed_integers, require, single, valid_shape
from armpy.formats.common.shapes import broadcast, unsqueezed, without_axes
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import largest, same
from armpy.tensor import DataType, Shape

_ELEMENTWISE = {
    "STABLEHLO_ADD": "add",
    "STABLEHLO_AND": "bitwise_and",
    "STABLEHLO_MAXIMUM": "max",
    "STABLEHLO_MINIMUM": "min",
    "STABLEHLO_MULTIPLY": "mul",
    "STABLEHLO_SHIFT_LEFT": "shift_left",
}
#: How a scatter or a window combines two values, by the one operator in its subgraph.
_COMBINERS = {
    **dict.fromkeys(("ADD", "STABLEHLO_ADD", "LOGICAL_OR"), "add"),
    **dict.fromkeys(("MUL", "STABLEHLO_MULTIPLY", "LOGICAL_AND"), "mul"),
    **dict.fromkeys(("MAXIMUM", "STABLEHLO_MAXIMUM"), "max"),
    **dict.fromkeys(("MINIMUM", "STABLEHLO_MINIMUM"), "min"),
}
_WINDOW_FUNCTIONS = {
    ReduceWindowFunction.ADD: "add",
    ReduceWindowFunction.MUL: "mul",
    ReduceWindowFunction.MINIMUM: "min",
    ReduceWindowFunction.MAXIMUM: "max",
    ReduceWindowFunction.ALL: "logical_and",
    ReduceWindowFunction.ANY: "logical_or",
}
_REDUCTIONS = {"add": "sum", "mul": "prod", "logical_and": "all", "logical_or": "any"}


@operator(*_ELEMENTWISE)
def elementwise(node: Node, x: Tensor, y: Tensor) -> Tensor:
    require(x.dtype is y.dtype, f"its inputs {x.info} and {y.info} differ in type")
    return x.map(lambda a, b: call(_ELEMENTWISE[node.record.kind], a, b), y)


def _combiner(node: Node, index: int, dtype: DataType) -> str:
    """The operation that a subgraph stands for. An empty one replaces the old value."""
    kinds = [each.kind for each in node.program.calls.subgraph(index).operators]
    if not kinds:
        return "update"
    if kinds == ["STABLEHLO_AND"] and dtype is DataType.BOOLEAN:
        return "mul"
    if len(kinds) > 1 or kinds[0] not in _COMBINERS:
        raise UnsupportedError(f"it cannot combine {dtype} values by {', '.join(kinds[:4])}")
    return _COMBINERS[kinds[0]]


def _one_for_each_axis(x: Tensor, lowest: int | None, **options: Sequence[int]) -> None:
    for name, values in options.items():
        fits = len(values) == x.rank and (lowest is None or all(n >= lowest for n in values))
        require(fits, f"{name} {list(values)} cannot apply to {x.info}")


def _spread(
    x: Tensor, value: Tensor, before: Sequence[int], after: Sequence[int], steps: Sequence[int]
) -> Tensor:
    """Put the elements `steps` apart, add or crop edges, and fill the gaps with `value`."""
    require(value.dtype is x.dtype, f"{value.info} cannot fill the gaps in {x.info}")
    x, value = x.stored(), single(value).stored()
    spans = [largest((size - 1) * step + 1, 0) for size, step in zip(x.shape, steps, strict=True)]
    shape = valid_shape(map(sum, zip(before, spans, after, strict=True)), "the padded shape")
    if not all(x.shape):
        return broadcast(value, shape)
    inside = None
    for axis, (first, step, span) in enumerate(zip(before, steps, spans, strict=True)):
        if (first, after[axis], step) != (0, 0, 1):
            at = positions(x.network, shape[axis], dtype=DataType.INT64) - first
            nearest = at.map(lambda place, limit: call("clip", place, 0, limit - 1), span) // step
            x = x.take(nearest.cast(DataType.INT32), axis)
            is_element = (nearest * step == at).along(axis, x.rank)
            inside = is_element if inside is None else inside & is_element
    if inside is None:
        return x
    return inside.map(lambda keep, old, new: call("where", keep, old, new), x, value)


@operator("STABLEHLO_PAD")
def pad(
    node: Node,
    x: Tensor,
    value: Tensor,
    *,
    edge_padding_low: Shape,
    edge_padding_high: Shape,
    interior_padding: Shape,
) -> Tensor:
    _one_for_each_axis(x, None, edge_padding_low=edge_padding_low, high=edge_padding_high)
    _one_for_each_axis(x, 0, interior_padding=interior_padding)
    steps = [gap + 1 for gap in interior_padding]
    return _spread(x, value, edge_padding_low, edge_padding_high, steps)


@operator("DILATE")
def dilate(node: Node, x: Tensor, dilations: Tensor, value: Tensor) -> Tensor:
    steps = fixed_integers(dilations, "the dilations")
    _one_for_each_axis(x, 1, dilations=steps)
    return _spread(x, value, [0] * x.rank, [0] * x.rank, steps)


def _reduce_windows(
    x: Tensor,
    start: Tensor,
    operation: str,
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Tensor:
    """The operations are associative, so a window is reduced one axis at a time."""
    _one_for_each_axis(x, 1, window=sizes, strides=strides, dilations=dilations)
    require(start.dtype is x.dtype, f"{start.info} cannot start a reduction of {x.info}")
    for axis, (size, stride, dilation) in enumerate(zip(sizes, strides, dilations, strict=True)):
        if (size, stride) != (1, 1):
            count = largest((x.shape[axis] - (size - 1) * dilation - 1) // stride + 1, 0)
            valid_shape((*x.shape[:axis], size, count, *x.shape[axis + 1 :]), "the windows' shape")
            taps = positions(x.network, size)[:, None] * dilation
            windows = x.stored().take(taps + positions(x.network, count) * stride, axis)
            x = windows.reduce(_REDUCTIONS.get(operation, operation), axis)
    return x.map(
        lambda total, first: call(operation, first, total).cast(start.dtype), single(start)
    )


@operator("STABLEHLO_REDUCE_WINDOW")
def stablehlo_reduce_window(
    node: Node,
    x: Tensor,
    start: Tensor,
    *,
    window_dimensions: Shape,
    body_subgraph_index: int,
    window_strides: Shape = (),
    base_dilations: Shape = (),
    window_dilations: Shape = (),
    padding: Shape = (),
) -> Tensor:
    operation, ones = _combiner(node, body_subgraph_index, x.dtype), (1,) * x.rank
    require(operation != "update", "its subgraph is empty")
    edges, steps = padding or (0, 0) * x.rank, base_dilations or ones
    require(len(edges) == 2 * x.rank, f"padding {list(edges)} cannot apply to {x.info}")
    _one_for_each_axis(x, 1, base_dilations=steps)
    padded = _spread(x, start, edges[::2], edges[1::2], steps)
    strides, dilations = window_strides or ones, window_dilations or ones
    return _reduce_windows(padded, start, operation, window_dimensions, strides, dilations)


@operator("REDUCE_WINDOW")
def reduce_window(
    node: Node,
    x: Tensor,
    start: Tensor,
    sizes: Tensor,
    strides: Tensor,
    dilations: Tensor,
    *,
    reduce_function: int,
) -> Tensor:
    require(reduce_function in _WINDOW_FUNCTIONS, f"function {reduce_function} is no reduction")
    geometry = (fixed_integers(each, "the window") for each in (sizes, strides, dilations))
    return _reduce_windows(x, start, _WINDOW_FUNCTIONS[reduce_function], *geometry)


class _Windows:
    """The windows of an operand that a gather reads or a scatter writes.

    The operand is seen as a table. The axes on which windows differ from the whole make up its
    rows, and the other axes are moved behind them.
    """

    def __init__(
        self, x: Tensor, indices: Tensor, vector_axis: int, indexed: Shape, sizes: Sequence[int]
    ) -> None:
        """`indices` holds a vector for each window, which says where it starts on `indexed`."""
        require(indices.dtype.is_integer, f"indices are integers, not {indices.dtype}")
        require(0 <= vector_axis <= indices.rank, f"{indices.info} has no axis {vector_axis}")
        indices = indices.stored().cast(DataType.INT64)
        indices = indices[..., None] if vector_axis == indices.rank else indices
        others = (axis for axis in range(indices.rank) if axis != vector_axis)
        vectors = indices.transpose(*others, vector_axis)
        require(vectors.shape[-1] == len(indexed), f"{indices.info} does not index axes {indexed}")
        fits = all(0 <= size <= limit for size, limit in zip(sizes, x.shape, strict=True))
        require(fits, f"windows of {list(sizes)} do not fit {x.info}")
        starts = {axis: vectors[..., i] for i, axis in enumerate(axes_of(indexed, x.rank))}
        axes = [i for i in range(x.rank) if i in starts or not same(sizes[i], x.shape[i])]

        self._starts = [starts.get(axis) for axis in axes]
        self._limits = [x.shape[axis] for axis in axes]
        self._sizes = tuple(sizes[axis] for axis in axes)
        #: The shape in which the windows are listed.
        self.batch = vectors.shape[:-1]
        #: The operand's axes in the table's order.
        self.order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
        self._moved = x.stored().transpose(*self.order)
        self.table = self._moved.reshape(math.prod(self._limits), *self._moved.shape[len(axes) :])

    def rows(self, clamp: bool) -> Tensor:
        """The rows of every window. Without `clamp`, any outside become the one after the last."""
        network, batch, rank = self.table.network, self.batch, len(self.batch) + len(self._sizes)
        row, inside = network.add_constant(0), network.add_constant(True)
        for i, (start, size, limit) in enumerate(
            zip(self._starts, self._sizes, self._limits, strict=True)
        ):
            at = positions(network, size, dtype=DataType.INT64).along(len(batch) + i, rank)
            if start is not None:
                bounds = (0, limit - size) if clamp else (-size, limit)
                start = start.map(lambda *operands: call("clip", *operands), *bounds)
                at += start.reshape(*batch, *[1] * len(self._sizes))
            row, inside = row * limit + at, inside & (at >= 0) & (at < limit)
        if not clamp:
            row = inside.map(lambda *operands: call("where", *operands), row, self.table.shape[0])
        return broadcast(row.cast(DataType.INT32), (*batch, *self._sizes))

    def operand_from(self, table: Tensor) -> Tensor:
        axes = map(self.order.index, range(len(self.order)))
        return table.reshape(*self._moved.shape).transpose(*axes)


@operator("STABLEHLO_GATHER")
def gather(
    node: Node,
    x: Tensor,
    indices: Tensor,
    *,
    offset_dims: Shape,
    collapsed_slice_dims: Shape,
    start_index_map: Shape,
    index_vector_dim: int,
    slice_sizes: Shape,
) -> Tensor:
    """A window that would reach outside the operand is moved back inside."""
    _one_for_each_axis(x, 0, slice_sizes=slice_sizes)
    windows = _Windows(x, indices, index_vector_dim, start_index_map, slice_sizes)
    count = len(windows.batch)
    within = (count + windows.order.index(axis) for axis in range(x.rank))
    slices = windows.table.take(windows.rows(clamp=True)).transpose(*range(count), *within)
    slices = without_axes(slices, [count + axis for axis in axes_of(collapsed_slice_dims, x.rank)])
    places = _batch_first(offset_dims, slices.rank)
    require(len(places) - len(offset_dims) == count, f"offset_dims {offset_dims} do not fit")
    return slices.transpose(*map(places.index, range(slices.rank)))


def _batch_first(window_axes: Shape, rank: int) -> list[int]:
    """All axes, with those that run within a window last."""
    within = sorted(axes_of(window_axes, rank))
    return [*(axis for axis in range(rank) if axis not in within), *within]


@operator("STABLEHLO_SCATTER")
def scatter(
    node: Node,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    update_window_dims: Shape,
    inserted_window_dims: Shape,
    scatter_dims_to_operand_dims: Shape,
    index_vector_dim: int,
    update_computation_subgraph_index: int,
) -> Tensor:
    """Updates outside the operand go to a spare row, which is dropped."""
    function = _combiner(node, update_computation_subgraph_index, x.dtype)
    window_rank = len(update_window_dims) + len(inserted_window_dims)
    require(window_rank == x.rank, f"windows of rank {window_rank} do not fit {x.info}")
    updates = updates.stored().transpose(*_batch_first(update_window_dims, updates.rank))
    count = updates.rank - len(update_window_dims)
    updates = unsqueezed(updates, [count + axis for axis in axes_of(inserted_window_dims, x.rank)])
    if not all(x.shape):
        return x
    sizes = updates.shape[count:]
    windows = _Windows(x, indices, index_vector_dim, scatter_dims_to_operand_dims, sizes)
    require(windows.batch == updates.shape[:count], f"its updates do not match {indices.info}")
    updates = updates.transpose(*range(count), *(count + axis for axis in windows.order))
    table = windows.table.apply(layers.ConcatDescriptor(0), windows.table[:1])
    rows = windows.rows(clamp=False)[..., None]
    return windows.operand_from(
        table.apply(layers.ScatterNdDescriptor(function), rows, updates)[:-1]
    )
