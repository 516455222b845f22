"""Winograd's F(m x m, 3 x 3) convolution: its matrices, and C text that applies them.

An output tile is `A' ((G g G') * (B' d B)) A` for a filter `g` and an input tile `d`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from armpy.tensor import Array

#: The points at which the polynomials are evaluated, besides infinity. For m = 4, these give a
#: smaller rounding error than the usual 1 and 2, because their product is near 1.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}


@functools.cache
def matrices(size: int) -> tuple[Array, Array, Array]:
    """B', G and A' for output tiles of `size` a side, by Toom and Cook's construction."""
    points = np.array(_POINTS[size], np.float64)

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    others = [np.delete(points, i) for i in range(len(points))]
    to_domain = np.array(
        [*(np.append(np.poly(each)[::-1], 0) for each in others), np.poly(points)[::-1]]
    )
    scales = [*(np.prod(point - each) for point, each in zip(points, others, strict=True)), 1]
    return to_domain, evaluation(3) / np.array(scales)[:, None], evaluation(size).T


def combination(factors: Sequence[float], values: Sequence[str]) -> str:
    """The sum of `values` times `factors`. A factor of 1 goes first, as it needs no multiply."""
    terms = sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1)
    return " + ".join(
        value if factor == 1 else f"{float(factor)}f * {value}" for factor, value in terms if factor
    )
