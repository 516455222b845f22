"""Stands in for a free size, where one kernel has to be chosen for all of its values.

The request that is being planned would be a poor guide: after a first request of 8 tokens, a tile
that suits 8 rows would have to serve 500.
"""

from __future__ import annotations

from armpy.sizes import Size, evaluator, holds_sizes
from armpy.tensor import Shape

#: Stands for each free size of the model, such as a sequence's length or an image's side.
_TYPICAL_VARIABLE = 256


def typical(size: int) -> int:
    """A plain integer. It may only choose among ways that are right for every request."""
    if type(size) is not Size:
        return size
    try:
        [value] = evaluator([size])([_TYPICAL_VARIABLE] * (size.last_variable + 1))
    except ZeroDivisionError:  # no request has such sizes
        return _TYPICAL_VARIABLE
    return max(value, 1)


def typical_images(shape: Shape) -> Shape:
    """`typical` for a batch of images. A free batch counts as one image, as it most often is."""
    batch, *image = shape
    return (1 if holds_sizes(batch) else batch, *map(typical, image))


def typical_rows(rows: int) -> int:
    """`typical` for a matrix's rows. A free batch of free sequences counts as one sequence."""
    return min(typical(rows), _TYPICAL_VARIABLE) if holds_sizes(rows) else rows
