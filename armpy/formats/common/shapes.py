"""The changes of shape that both formats have, for sizes that may be free or come from data."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence

from armpy.errors import ModelError
from armpy.formats.common.arguments import axes_of, axis_set, integers, require, valid_shape
from armpy.formats.common.shape_arithmetic import elements_of
from armpy.layers import ElementwiseDescriptor, TileDescriptor
from armpy.layers.positions import positions
from armpy.network import Network, Tensor
from armpy.sizes import (
    Size,
    at_least,
    equal,
    example,
    holds_sizes,
    largest,
    same,
    surely_at_least,
)
from armpy.tensor import MAX_RANK, Shape


def shape_argument(tensor: Tensor, like: Shape = (), what: str = "the shape") -> Shape:
    """The shape that a tensor holds. It is guessed to end as `like` does."""
    rank = _rank_of(tensor, what)
    return valid_shape(integers(tensor, what, guess=((1,) * rank + like)[len(like) :]), what)


def _rank_of(shape: Tensor, what: str) -> int:
    rank = int(shape.size)
    require(rank <= MAX_RANK, f"{what} has rank {rank}, above the limit of {MAX_RANK}")
    return rank


def reshape_argument(tensor: Tensor, x: Tensor, hint: Shape = ()) -> list[int]:
    """The sizes that a Reshape is given. A guess has as many elements as `x`, and may be `hint`."""
    if tensor.constant or not tensor.dtype.is_integer:
        return integers(tensor, "the shape")
    rank, total = _rank_of(tensor, "the shape"), example(x.size)
    known, old = example(list(elements_of(tensor))), example(x.shape)
    known = [old[axis] if size == 0 and axis < x.rank else size for axis, size in enumerate(known)]
    likely = hint if len(hint) == rank else ((1,) * rank + old)[len(old) :]
    guess = [new if size is None else size for size, new in zip(known, likely, strict=True)]
    unknown = [axis for axis, size in enumerate(known) if size is None]
    count = math.prod(size for size in guess if size > 0)
    if unknown and (total % count if -1 in guess else total != count):
        if total % count:
            guess = [1 if size is None else size for size in known]
        guess[unknown[0]] *= 1 if -1 in guess else total // math.prod(filter(None, guess))
    return integers(tensor, "the shape", guess=guess)


def reshaped(x: Tensor, sizes: Sequence[int], zeros_copy: bool = False) -> Tensor:
    """Reshape to sizes of which one may be -1. With `zeros_copy`, a 0 keeps the size that `x` has.

    Where data gives the sizes, which of them is -1 or 0 may differ from one request to the next.
    """
    asked, sizes = list(example(sizes)), [_with_known_sign(x.network, size) for size in sizes]
    if any(same(size, -1) for size in sizes):
        valid = all(same(size, -1) or size >= 0 for size in sizes)
    else:
        valid = all(size >= -1 for size in sizes) and sum(at_least(-1, size) for size in sizes) < 2
    require(valid, f"shape {asked} may have one -1, and no other negative size")
    missing = [at_least(-1, size) for size in sizes]
    if zeros_copy:
        require(all(sizes[x.rank :]), f"shape {asked} copies a size that {x.info} lacks")
        copies = (old * equal(size, 0) for size, old in zip(sizes, x.shape, strict=False))
        sizes = [*map(_or_else, sizes, copies), *sizes[x.rank :]]
    if holds_sizes(missing):
        left = x.size // (math.prod(map(largest, sizes, missing)) or 1)
        sizes = [largest(size, left * gap) for size, gap in zip(sizes, missing, strict=True)]
    if holds_sizes(sizes) and not any(same(size, -1) for size in sizes):
        require(math.prod(sizes) == x.size, f"{example(x.info)} cannot be reshaped to {asked}")
    return x.reshape(*sizes)


def _with_known_sign(network: Network, size: int) -> int:
    """Guard the sign of a size that is computed from other sizes, which hardly ever changes."""
    if type(size) is not Size:
        return size
    if all(surely_at_least(each, 0) for each in network.sizes.variables_in([size])):
        return size if size > 0 else int(size)
    return size


def _or_else(size: int, copy: int) -> int:
    return size if same(copy, 0) else largest(size, copy)


def broadcast_shape(old: Shape, wanted: Shape) -> Shape:
    """NumPy's broadcast, where one plan serves both a `wanted` size of 1 and the `old` size."""
    rank, result = max(len(old), len(wanted)), []
    for size, new in zip(*((1,) * (rank - len(x)) + x for x in (old, wanted)), strict=True):
        grows = same(size, 1) or (example(size) == 1 != example(new) and size == 1)
        if not grows and not largest(equal(new, 1), equal(new, size)):
            raise ModelError(f"shapes {example(old)} and {example(wanted)} do not broadcast")
        result.append(new if grows else size)
    return valid_shape(result)


def without_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in axes))


def squeezed(x: Tensor, axes: Iterable[int]) -> Tensor:
    """Drop these axes, which must have size 1. If none is listed, drop all of size 1."""
    dropped = axis_set(axes, x.rank) or [axis for axis, size in enumerate(x.shape) if size == 1]
    all_ones = all(x.shape[axis] == 1 for axis in dropped)
    require(all_ones, f"axes {dropped} of {x.info} are not all of size 1")
    return without_axes(x, dropped)


def unsqueezed(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Insert axes of size 1. `axes` are their positions in the result."""
    sizes = list(x.shape)
    for axis in sorted(axes_of(axes, x.rank + len(axes))):
        sizes.insert(axis, 1)
    return x.reshape(*sizes)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    """Repeat `x` until it has exactly this shape."""
    result = x.apply(ElementwiseDescriptor(lambda value: value, shape))
    require(result.shape == shape, f"{x.info} does not broadcast to {example(shape)}")
    return result


def tiled(x: Tensor, multiples: Sequence[int]) -> Tensor:
    negative = any(count < 0 for count in multiples)
    require(not negative, f"a multiple in {example(multiples)} is negative")
    valid_shape(map(operator.mul, x.shape, multiples), "the tiled shape")
    return x.apply(TileDescriptor(tuple(multiples)))


def slice_axis(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * axis, part)]


def coordinates(x: Tensor, axis: int) -> Tensor:
    """Each element's position along one axis, in a shape that broadcasts against `x`."""
    return positions(x.network, x.shape[axis]).along(axis, x.rank)
