"""Where queries, keys and values keep their heads."""

from __future__ import annotations

import enum

from armpy.network import Tensor
from armpy.tensor import Shape


class HeadLayout(enum.StrEnum):
    """The order of the axes of a tensor that is divided into heads.

    Attributes:
        HEADS_FIRST: (batch, heads, positions, size), as a cache is kept.
        POSITIONS_FIRST: (batch, positions, heads, size), as a projection gives it.
    """

    HEADS_FIRST = "heads_first"
    POSITIONS_FIRST = "positions_first"


def heads_first_shape(shape: Shape, layout: HeadLayout | str) -> Shape:
    """The shape that a tensor in this layout would have with its heads first, or the reverse."""
    if layout == HeadLayout.HEADS_FIRST:
        return shape
    batch, length, heads, size = shape
    return (batch, heads, length, size)


def heads_first(x: Tensor, layout: HeadLayout | str) -> Tensor:
    """Bring a tensor from this layout to heads first, or the reverse."""
    return x if layout == HeadLayout.HEADS_FIRST else x.transpose(0, 2, 1, 3)
