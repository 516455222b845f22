"""Reads back the integers that cannot be followed, as near to their source as possible.

An input is then read on the host, and `start` and `start + 5` are known to lie 5 apart.
"""

from __future__ import annotations

from collections.abc import Sequence

from armpy.formats.common.shape_arithmetic.following import (
    elements_of,
    followed_inputs,
    is_complete,
    is_small,
    note_reading,
    sources_first,
)
from armpy.formats.common.shape_arithmetic.guesses import example_values, guesses
from armpy.network import Tensor
from armpy.sizes import index, pinned
from armpy.tensor import DataType

#: A few numbers are not worth reading more elements than this for.
_LARGEST_LEAF = 16


def as_sizes(tensor: Tensor, guess: Sequence[int] | None = None) -> list[int]:
    """The elements of an integer or Boolean tensor, with a free size for each that varies.

    Args:
        tensor: A tensor with few elements. Their number is pinned.
        guess: Likely values, which the model accepts. Planning starts from these if it has to read.
    """
    if tensor.constant:
        return list(map(int, tensor.value.ravel().tolist()))
    pinned(tensor.shape)
    while not is_complete(elements := elements_of(tensor)):
        leaves = _leaves(tensor)
        for leaf, likely in zip(leaves, guesses(leaves, tensor, guess), strict=True):
            _read(leaf, likely)
    return list(map(index, elements))


def follows_from_sizes(tensor: Tensor) -> bool:
    """Whether sizes, constants and small integer or Boolean inputs alone decide a tensor.

    This adds no reading.
    """
    if tensor.constant:
        return True
    if tensor.dtype.is_float or not is_small(tensor):
        return False
    return all(
        leaf.producer is None or example_values(leaf, {}) is not None for leaf in _leaves(tensor)
    )


def _leaves(tensor: Tensor) -> list[Tensor]:
    """The integer tensors to read, so that more of this tensor can be followed."""

    def unknown_inputs(each: Tensor) -> list[Tensor]:
        inputs = [x for x in followed_inputs(each) or () if not is_complete(elements_of(x))]
        return inputs if all(x.size <= max(_LARGEST_LEAF, tensor.size) for x in inputs) else []

    if is_complete(elements_of(tensor)):
        return []
    #: None for a tensor that comes from unknown floats, which cannot become sizes.
    leaves: dict[Tensor, dict[Tensor, None] | None] = {}
    for each in sources_first(tensor, unknown_inputs):
        below = [leaves[x] for x in unknown_inputs(each)]
        if below and all(below):
            leaves[each] = {leaf: None for found in below for leaf in found or ()}
        else:
            leaves[each] = None if each.dtype.is_float else {each: None}
    return list(leaves[tensor] or ())


def _read(tensor: Tensor, guess: Sequence[int]) -> None:
    network, known = tensor.network, elements_of(tensor)
    name = next((name for name, each in network.inputs.items() if each is tensor), "size")
    found = network.read_sizes(tensor, guess, name)
    if tensor.dtype is DataType.BOOLEAN:  # these guards always hold, and spare later ones
        all(0 <= each <= 1 for each in found)
    merged = [new if old is None else old for old, new in zip(known, found, strict=True)]
    note_reading(tensor, merged)
