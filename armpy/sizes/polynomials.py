"""Polynomials with integer coefficients, in one canonical form, so that equal ones look equal."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterable

#: The numbers of the atoms that are multiplied, sorted. The empty product is 1.
Product = tuple[int, ...]
#: Products with their coefficients, none of which is 0. The highest degree comes first.
Polynomial = tuple[tuple[Product, int], ...]

#: A high power divided by a sum can have millions of terms before the remainder shows.
_LONGEST_QUOTIENT = 256

# Planning asks for the same few results again and again, once for each layer.
_remembered = functools.lru_cache(maxsize=1024)


def collected(terms: Iterable[tuple[Product, int]]) -> Polynomial:
    sums: dict[Product, int] = {}
    for product, coefficient in terms:
        sums[product] = sums.get(product, 0) + coefficient
    kept = (term for term in sums.items() if term[1])
    return tuple(sorted(kept, key=lambda term: (len(term[0]), term[0]), reverse=True))


def constant(number: int) -> Polynomial:
    return (((), number),) if number else ()


def of_atom(atom: int) -> Polynomial:
    return (((atom,), 1),)


def as_number(a: Polynomial) -> int | None:
    """The value of a polynomial that has no atoms."""
    return 0 if not a else None if a[0][0] else a[0][1]


def as_atom(a: Polynomial) -> int | None:
    """The atom that a polynomial consists of, if it is no more than that."""
    return a[0][0][0] if len(a) == 1 and len(a[0][0]) == a[0][1] == 1 else None


def atoms_of(a: Polynomial) -> set[int]:
    return {atom for product, _ in a for atom in product}


@_remembered
def add(a: Polynomial, b: Polynomial) -> Polynomial:
    return collected(a + b)


def scaled(a: Polynomial, factor: int) -> Polynomial:
    return tuple((product, coefficient * factor) for product, coefficient in a) if factor else ()


@_remembered
def subtract(a: Polynomial, b: Polynomial) -> Polynomial:
    return collected(a + scaled(b, -1))


@_remembered
def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    if (factor := as_number(b)) is not None:
        return scaled(a, factor)
    return collected((tuple(sorted(p + q)), c * d) for p, c in a for q, d in b)


def exact_quotient(a: Polynomial, b: Polynomial) -> Polynomial | None:
    """The result of long division, if that soon leaves no remainder."""
    divisor, divisor_coefficient = b[0]
    quotient: list[tuple[Product, int]] = []
    while a:
        if len(quotient) > _LONGEST_QUOTIENT:
            return None
        product, coefficient = a[0]
        left = Counter(product)
        left.subtract(divisor)
        if coefficient % divisor_coefficient or min(left.values(), default=0) < 0:
            return None
        quotient.append((tuple(sorted(left.elements())), coefficient // divisor_coefficient))
        a = subtract(a, multiply(b, (quotient[-1],)))
    return collected(quotient)


@_remembered
def split(a: Polynomial) -> tuple[int, Polynomial, int]:
    """Write a polynomial that has atoms as `factor * core + offset`, with the simplest core.

    All multiples of one expression, such as `n`, `2 * n - 3` and `1 - n`, share their core.
    """
    terms, offset = (a, 0) if a[-1][0] else (a[:-1], a[-1][1])
    factor = math.gcd(*(coefficient for _, coefficient in terms)) * (1 if a[0][1] > 0 else -1)
    return factor, tuple((product, c // factor) for product, c in terms), offset
