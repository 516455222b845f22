"""Rewrites a size of one plan in terms of another's."""

from __future__ import annotations

import math
from collections.abc import Mapping

from armpy.sizes.atoms import VARIABLE
from armpy.sizes.polynomials import Polynomial
from armpy.sizes.record import ON_SIZES
from armpy.sizes.size import Size


def translated(size: int, meanings: Mapping[int, int]) -> int | None:
    """The size with each variable replaced by its meaning, or None if one has no meaning.

    Args:
        size: A size or a plain integer.
        meanings: A size of the other plan, or a plain integer, by the number of a variable.
    """
    if not isinstance(size, Size):
        return size
    table, values = size.guards, dict[int, int]()

    def value_of(a: Polynomial) -> int:
        return sum(c * math.prod(values[atom] for atom in product) for product, c in a)

    terms = table.simplified(size.terms)
    for number in table.needed_by([terms]):
        atom = table.atoms[number]
        if atom.operation == VARIABLE and atom.detail in meanings:
            values[number] = meanings[atom.detail]
        elif atom.operation in ON_SIZES:
            values[number] = ON_SIZES[atom.operation](*map(value_of, atom.operands))
        else:
            return None
    return value_of(terms)
