"""What a plan assumes of its free sizes, and what follows from that."""

from __future__ import annotations

import logging
import math
import sys
from collections.abc import Iterator

import attrs

from armpy.sizes import polynomials
from armpy.sizes.atoms import Atoms
from armpy.sizes.polynomials import Polynomial

#: The lowest and the highest possible value. Either may be infinite.
Range = tuple[float, float]
_ANY: Range = (-math.inf, math.inf)

#: At the level DEBUG, it names each guard and the line of code that caused it.
_log = logging.getLogger("armpy.guards")


@attrs.define
class Guard:
    """The values that one expression may have."""

    lowest: float = -math.inf
    highest: float = math.inf
    excluded: set[int] = attrs.Factory(set)

    def admits(self, value: int) -> bool:
        return self.lowest <= value <= self.highest and value not in self.excluded

    def describe(self, expression: str) -> str:
        expression = f"({expression})" if expression.endswith(">= 0") else expression
        if self.lowest == self.highest:
            return f"{expression} = {self.lowest}"
        lowest = f"{self.lowest} <= " if self.lowest > -math.inf else ""
        highest = f" <= {self.highest}" if self.highest < math.inf else ""
        excluded = " or ".join(map(str, sorted(self.excluded)))
        return f"{lowest}{expression}{highest}" + (f" is not {excluded}" if excluded else "")


class Guards(Atoms):
    """The atoms of one plan, and a guard for each expression that its planning has compared."""

    def __init__(self) -> None:
        super().__init__()
        #: By the core of the expression, as `polynomials.split` gives it.
        self.guards: dict[Polynomial, Guard] = {}
        #: The atoms that a guard equates with an expression of others, which is used instead.
        self._equals: dict[int, Polynomial] = {}
        self._atom_ranges: dict[int, Range] = {}
        #: What `is_negative` has answered. The guard that it left then still holds.
        self._signs: dict[Polynomial, bool] = {}
        #: What `simplified` and `range_of` have answered since a guard last changed.
        self._simplest: dict[Polynomial, Polynomial] = {}
        self._ranges: dict[Polynomial, Range] = {}

    def simplified(self, a: Polynomial) -> Polynomial:
        if not self._equals:
            return a
        if (found := self._simplest.get(a)) is None:
            found = self._simplest[a] = self._without_equals(a)
        return found

    def _without_equals(self, a: Polynomial) -> Polynomial:
        while not self._equals.keys().isdisjoint(polynomials.atoms_of(a)):
            terms: list[tuple[polynomials.Product, int]] = []
            for product, coefficient in a:
                term = polynomials.constant(coefficient)
                for atom in product:
                    factor = self._equals.get(atom, polynomials.of_atom(atom))
                    term = polynomials.multiply(term, factor)
                terms += term
            a = polynomials.collected(terms)
        return a

    def range_of(self, a: Polynomial) -> Range:
        """Bounds that hold in every request that passes the guards. They need not be tight."""
        if (found := self._ranges.get(a)) is None:
            found = self._ranges[a] = self._range(a)
        return found

    def _range(self, a: Polynomial) -> Range:
        a = self.simplified(a)
        if (number := polynomials.as_number(a)) is not None:
            return number, number
        factor, core, offset = polynomials.split(a)
        lowest, highest = _times(self._core_range(core), (factor, factor))
        return lowest + offset, highest + offset

    def is_negative(self, a: Polynomial) -> bool:
        """Answer for the example, and guard the answer."""
        if a not in self._signs:
            self._signs[a] = self._guard_sign(self.simplified(a))
        return self._signs[a]

    def _guard_sign(self, a: Polynomial) -> bool:
        answer = self.example_of(a) < 0
        never_negative = polynomials.subtract(polynomials.constant(-1), a) if answer else a
        if self.range_of(never_negative)[0] < 0:
            factor, core, offset = polynomials.split(never_negative)
            guard = self.guards.setdefault(core, Guard())
            if factor > 0:
                guard.lowest = -(offset // factor)
            else:
                guard.highest = offset // -factor
            self._tightened(core)
        return answer

    def is_zero(self, a: Polynomial) -> bool:
        """Answer for the example, and guard the answer."""
        a = self.simplified(a)
        answer = self.example_of(a) == 0
        if polynomials.as_number(a) is not None:
            return answer
        factor, core, offset = polynomials.split(a)
        (lowest, highest), (root, remainder) = self._core_range(core), divmod(-offset, factor)
        if remainder or lowest == highest or not lowest <= root <= highest:
            return answer
        guard = self.guards.setdefault(core, Guard())
        if answer:
            guard.lowest = guard.highest = root
        elif root == lowest:
            guard.lowest = root + 1
        elif root == highest:
            guard.highest = root - 1
        elif root in guard.excluded:
            return answer
        else:
            guard.excluded.add(root)
        self._tightened(core)
        return answer

    def _tightened(self, core: Polynomial) -> None:
        guard = self.guards[core]
        self._atom_ranges.clear()
        self._ranges.clear()
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("%s, from %s", guard.describe(self.text(core)), " < ".join(_callers()))
        if guard.lowest != guard.highest:
            return
        # Only the atom that is known last may be replaced. Otherwise a later guard on it could be
        # checked after a layer that relies on that guard has run.
        last = max(polynomials.atoms_of(core), key=lambda atom: (self.last_variables[atom], atom))
        [(product, sign), *others] = [term for term in core if last in term[0]]
        if len(product) == abs(sign) == 1 and not others:
            zero = polynomials.subtract(core, polynomials.constant(int(guard.lowest)))
            rest = polynomials.subtract(zero, ((product, sign),))
            self._equals[last] = polynomials.scaled(rest, -sign)
            self._simplest.clear()

    def _core_range(self, core: Polynomial) -> Range:
        lowest: float = 0
        highest: float = 0
        for product, coefficient in core:
            term: Range = (coefficient, coefficient)
            for atom in product:
                term = _times(term, self._atom_range(atom))
            lowest, highest = lowest + term[0], highest + term[1]
        return self._narrowed((lowest, highest), core)

    def _narrowed(self, bounds: Range, core: Polynomial) -> Range:
        guard = self.guards.get(core)
        return (max(bounds[0], guard.lowest), min(bounds[1], guard.highest)) if guard else bounds

    def _atom_range(self, number: int) -> Range:
        if number not in self._atom_ranges:
            atom = self.atoms[number]
            self._atom_ranges[number] = _ANY  # an operand may be known to equal this very atom
            bounds = _result_range(atom.operation, [self._range(x) for x in atom.operands])
            self._atom_ranges[number] = self._narrowed(bounds, polynomials.of_atom(number))
        return self._atom_ranges[number]


def _times(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _result_range(operation: str, operands: list[Range]) -> Range:
    if operation == "is_not_negative":
        return 0, 1
    if operation in ("min", "max"):
        pick = min if operation == "min" else max
        return pick(low for low, _ in operands), pick(high for _, high in operands)
    if operation == "floor_div" and operands[1][0] > 0:
        corners = [
            x if math.isinf(x) else _floor_div(x, y) for x in operands[0] for y in operands[1]
        ]
        return min(corners), max(corners)
    return _ANY


def _floor_div(a: float, b: float) -> int:
    return -(a < 0) if math.isinf(b) else int(a) // int(b)


def _callers(count: int = 3) -> Iterator[str]:
    frame = sys._getframe()
    while count and frame.f_back:
        frame = frame.f_back
        if not (module := frame.f_globals.get("__name__", "")).startswith("armpy.sizes"):
            count -= 1
            yield f"{module}:{frame.f_lineno}"
