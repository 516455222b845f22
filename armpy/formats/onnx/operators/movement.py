"""Operators that move elements unchanged: transposing, joining, splitting, slicing and padding."""

from __future__ import annotations

from typing import Literal

import numpy as np

from armpy import layers
from armpy.formats.common.arguments import (
    axes_of,
    axis_of,
    fixed_integers,
    integers,
    require,
    scalar,
    single,
    valid_shape,
)
from armpy.formats.common.shapes import slice_axis, tiled
from armpy.formats.onnx.registration import Ints, NodeContext, operator
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import example, largest, same, smallest
from armpy.tensor import DataType, Shape, TensorInfo

_PadMode = Literal["constant", "reflect", "edge", "wrap"]


@operator("Transpose")
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return x.transpose(*fixed_integers(perm, default=reversed(range(x.rank))))


@operator("Concat", since=4)
def concat(*inputs: Tensor, axis: int) -> Tensor:
    """As in ONNX Runtime, an input that is empty along `axis` is skipped, whatever its shape."""
    rank = inputs[0].rank
    axis = axis_of(axis, rank)

    def across(x: Tensor) -> Shape:
        return (*x.shape[:axis], x.rank, *x.shape[axis + 1 :])

    def is_skipped(x: Tensor) -> bool:
        return same(x.shape[axis], 0) if all_fit else not x.shape[axis]

    all_fit = all(same(across(x), across(inputs[0])) for x in inputs)
    first, *others = [x for x in inputs if x.rank != rank or not is_skipped(x)] or inputs
    return first.apply(layers.ConcatDescriptor(axis), *others)


@operator("Split", since=2)
def split(
    node: NodeContext,
    x: Tensor,
    split_input: Tensor | None = None,
    *,
    axis: int = 0,
    split: Ints | None = None,
    num_outputs: int | None = None,
) -> list[Tensor]:
    axis, count = axis_of(axis, x.rank), node.output_count
    total = x.shape[axis]
    require(num_outputs in (None, count), f"num_outputs is {num_outputs}, but it has {count}")
    even = [total // count] * (count - 1)
    sizes = integers(
        split if split_input is None else split_input, guess=[*even, total - sum(even)]
    )
    if not sizes:
        each = -(-total // count)
        sizes = [each] * (count - 1) + [total - each * (count - 1) if num_outputs else each]
    require(
        len(sizes) == count and sum(sizes) == total and all(size >= 0 for size in sizes),
        f"sizes {example(sizes)} do not split axis {axis} of {x.info} into {count}",
    )
    return x.network.add_layer(layers.SplitDescriptor(tuple(sizes), axis), x)


@operator("Slice")
def slice_1(x: Tensor, *, starts: Ints, ends: Ints, axes: Ints | None = None) -> Tensor:
    return slice_(x, starts, ends, axes)


@operator("Slice", since=10)
def slice_(
    x: Tensor,
    starts: Tensor | Ints,
    ends: Tensor | Ints,
    axes: Tensor | Ints | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    count = int(starts.size) if isinstance(starts, Tensor) else len(starts)
    axes = axes_of(fixed_integers(axes, default=range(count)), x.rank)
    strides = integers(steps, default=[1] * count)
    sizes = [x.shape[axis] for axis in axes]
    starts, ends = integers(starts, guess=[0] * count), integers(ends, guess=sizes)
    require(
        len(starts) == len(ends) == len(axes) == len(strides),
        "starts, ends, axes and steps differ in length",
    )
    key = [slice(None)] * x.rank
    for axis, start, end, step in zip(axes, starts, ends, strides, strict=True):
        # ONNX clamps a start to the first element even for a negative step, and Python does not.
        key[axis] = slice(largest(start, -x.shape[axis]) if step < 0 else start, end, step)
    return x[tuple(key)]


@operator("Pad", since=2)
def pad_2(x: Tensor, *, pads: Ints, mode: _PadMode = "constant", value: float = 0.0) -> Tensor:
    return padded(x, pads, list(range(x.rank)), mode, value)


@operator("Pad", since=11)
def pad(
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: _PadMode = "constant",
) -> Tensor:
    chosen = axes_of(fixed_integers(axes, default=range(x.rank)), x.rank)
    where = integers(pads, guess=[0] * 2 * len(chosen)), chosen
    if mode != "constant" or value is None or not value.size:
        return padded(x, *where, mode)
    if value.constant:
        return padded(x, *where, mode, scalar(value))
    inside = padded(x.network.fill(TensorInfo(x.shape, "bool"), True), *where)
    return inside.apply(layers.WhereDescriptor(), padded(x, *where), single(value))


def padded(x: Tensor, pads: Ints, axes: Ints, mode: str = "constant", value: float = 0) -> Tensor:
    """Negative padding crops."""
    require(len(pads) == 2 * len(axes), f"pads {example(pads)} do not fit {len(axes)} axes")
    pairs, shape = [(0, 0)] * x.rank, list(x.shape)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        size = x.shape[axis]
        shape[axis] = total = size + before + after
        require(total >= 0, f"pads {example(pads)} crop more than {x.info} holds")
        x = slice_axis(x, axis, slice(largest(-before, 0), largest(size + smallest(after, 0), 0)))
        ahead = smallest(largest(before, 0), total)
        pairs[axis] = (ahead, total - ahead - x.shape[axis])
    if same(valid_shape(shape, "the padded shape"), x.shape):
        return x
    return x.apply(layers.PadDescriptor(tuple(pairs), mode, value))


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    return x.apply(layers.DepthToSpaceDescriptor(blocksize, "nchw", mode))


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    return x.apply(layers.SpaceToDepthDescriptor(blocksize, "nchw", mode))


@operator("Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return tiled(x, integers(repeats))


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Tensor:
    require(
        x.rank > 1 and batch_axis != time_axis and lengths.shape == (x.shape[batch_axis],),
        f"{lengths.info} is not a length for each sequence of {x.info}",
    )
    order = (batch_axis, time_axis, *range(2, x.rank))
    source = lengths[:, None].map(
        lambda length, step: np.where(step < length, length - 1 - step, step),
        positions(x.network, x.shape[time_axis], dtype=DataType.INT64),
    )
    return x.transpose(*order).apply(layers.GatherDescriptor(1, 1), source).transpose(*order)
