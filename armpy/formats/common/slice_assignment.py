"""Recognises a scatter that assigns to a slice, as PyTorch exports `x[:, 2:5] = update`.

The exporter builds every coordinate of the slice from ranges. With free sizes those are no
constants, so each run would compute them in a dozen layers, only to look them up again.
"""

from __future__ import annotations

from typing import NamedTuple

from armpy import layers
from armpy.formats.common.shape_arithmetic import known_sizes
from armpy.formats.common.shapes import coordinates
from armpy.network import Tensor
from armpy.sizes import same, surely_at_least
from armpy.tensor import Shape

#: No exporter puts more layers than this between a range and its scatter.
_MOST_LAYERS = 8


class _Ramp(NamedTuple):
    """A tensor that is `first` plus the position along one axis, or just `first` throughout."""

    first: int
    axis: int | None = None


def assigned_to_slice(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor | None:
    """The result of a valid ScatterNd that replaces one block of `x`, or None for any other."""
    joined = indices.made_by(layers.ConcatDescriptor)
    if not joined or not same(indices.shape[-1], len(joined.inputs)) or not x.size:
        return None
    grid = indices.shape[:-1]
    ramps = [_ramp(each) if same(each.shape, (*grid, 1)) else None for each in joined.inputs]
    if [ramp.axis for ramp in ramps if ramp and ramp.axis is not None] != _long_axes(grid):
        return None
    sizes, margins = list(x.shape), [(0, 0)] * x.rank
    for axis, ramp in enumerate(ramps):
        if ramp is None:
            return None
        before = ramp.first + (x.shape[axis] if surely_at_least(-1, ramp.first) else 0)
        sizes[axis] = 1 if ramp.axis is None else grid[ramp.axis]
        margins[axis] = (before, x.shape[axis] - before - sizes[axis])
    if not all(surely_at_least(width, 0) for pair in margins for width in pair):
        return None
    return _with_block(x, updates.reshape(*sizes), margins)


def _with_block(x: Tensor, block: Tensor, margins: list[tuple[int, int]]) -> Tensor:
    inside = x.network.to_tensor(True)
    for axis, (before, after) in enumerate(margins):
        if not same((before, after), (0, 0)):
            at = coordinates(x, axis)
            inside = inside & (at >= before) & (at < x.shape[axis] - after)
    # An axis of size 1 is broadcast, and needs no padding.
    padding = [(0, 0) if same(n, 1) else pair for n, pair in zip(block.shape, margins, strict=True)]
    if not all(same(pair, (0, 0)) for pair in padding):
        block = block.apply(layers.PadDescriptor(tuple(padding)))
    return inside.apply(layers.WhereDescriptor(), block, x)


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if not same(size, 1)]


def _ramp(tensor: Tensor, budget: int = _MOST_LAYERS) -> _Ramp | None:
    long_axes = _long_axes(tensor.shape)
    if len(long_axes) <= 1 and (values := known_sizes(tensor)):
        counts_up = all(same(value, values[0] + i) for i, value in enumerate(values))
        return _Ramp(values[0], *long_axes) if counts_up else None
    if not budget or not (layer := tensor.producer):
        return None
    descriptor = layer.descriptor
    if isinstance(descriptor, layers.ElementwiseDescriptor):
        expression = descriptor.typed_for([each.info for each in layer.inputs])
        operations = [step.operation for step in expression.steps]
        if operations == ["index"] and tensor.rank == 1:
            return _Ramp(0, 0)
        if operations != ["input"] or len(layer.inputs) != 1:
            return None
    elif not isinstance(descriptor, layers.ReshapeDescriptor | layers.SliceDescriptor):
        return None
    [source] = layer.inputs
    if not (ramp := _ramp(source, budget - 1)) or ramp.axis is None:
        return ramp
    if isinstance(descriptor, layers.ElementwiseDescriptor):  # a broadcast
        axis = ramp.axis + tensor.rank - source.rank
        return (
            _Ramp(ramp.first, axis) if same(tensor.shape[axis], source.shape[ramp.axis]) else None
        )
    if isinstance(descriptor, layers.SliceDescriptor):
        first = ramp.first + descriptor.begin[ramp.axis]
        if same(tensor.shape[ramp.axis], 1):
            return _Ramp(first)
        return _Ramp(first, ramp.axis) if same(descriptor.steps[ramp.axis], 1) else None
    old_axes = _long_axes(source.shape)
    if not same([source.shape[i] for i in old_axes], [tensor.shape[i] for i in long_axes]):
        return None
    return _Ramp(ramp.first, long_axes[old_axes.index(ramp.axis)])
