"""A network's free sizes as plain data, and the means to repeat them for other values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from armpy.sizes import polynomials
from armpy.sizes.atoms import CALL, VARIABLE, Atom
from armpy.sizes.free_sizes import FreeSizes
from armpy.sizes.polynomials import Polynomial
from armpy.sizes.questions import at_least, largest, per_request, smallest
from armpy.sizes.size import Size
from armpy.sizes.substitution import example, substituted

ON_SIZES: dict[str, Callable[..., int]] = {
    "floor_div": operator.floordiv,
    "min": smallest,
    "max": largest,
    "is_not_negative": lambda size: at_least(size, 0),
}
#: The most that a product in a record may grow to. No importer comes near these.
_MOST_FACTORS, _MOST_BITS = 1024, 4096


class GuardError(Exception):
    """Sizes do not pass a guard, which the message gives."""


@attrs.frozen
class GuardRecord:
    expression: Polynomial
    lowest: int | None
    highest: int | None
    excluded: tuple[int, ...]


@attrs.frozen
class PhaseRecord:
    """What becomes known at the start of a run, or at one reading."""

    #: The name and the example of each new variable.
    variables: tuple[tuple[str, int], ...]
    #: What the reading must give. The start has none.
    expected: tuple[Polynomial, ...]
    guards: tuple[GuardRecord, ...]


@attrs.frozen
class SizesRecord:
    """The atoms that expressions refer to by position, and each phase of a run."""

    atoms: tuple[Atom, ...] = ()
    phases: tuple[PhaseRecord, ...] = (PhaseRecord((), (), ()),)

    @classmethod
    def of(cls, sizes: FreeSizes) -> SizesRecord:
        guards = [(size.last_variable, size.terms, guard) for size, guard in sizes.guards()]
        phases, start = [], 0
        ends = [sizes.input_count, *sizes.variable_counts]
        for end, expected in zip(ends, [(), *sizes.readings], strict=True):
            phase = PhaseRecord(
                tuple((sizes.names[i], sizes.variables[i].example) for i in range(start, end)),
                tuple(map(terms_of, expected)),
                tuple(
                    GuardRecord(terms, _bound(x.lowest), _bound(x.highest), (*sorted(x.excluded),))
                    for last, terms, x in guards
                    if start <= last < end
                ),
            )
            phases.append(phase)
            start = end
        return cls(tuple(sizes.atoms), tuple(phases))

    def check(self) -> None:
        """Raise ValueError if a run could not find some variable's value."""
        count = len(self.phases[0].variables)
        for phase in self.phases[1:]:
            numbers = map(polynomials.as_atom, phase.expected)
            atoms = (self.atoms[number] for number in numbers if number is not None)
            read = {atom.detail for atom in atoms if atom.operation == VARIABLE}
            if not read.issuperset(range(count, count := count + len(phase.variables))):
                raise ValueError("a reading does not give all of its variables")


def terms_of(size: int) -> Polynomial:
    return size.terms if type(size) is Size else polynomials.constant(size)


def _bound(value: float) -> int | None:
    return value if isinstance(value, int) else None


class Replay:
    """Gives a record's variables new values, phase by phase: plain integers, or other sizes."""

    def __init__(self, record: SizesRecord) -> None:
        self._record = record
        self.variables: list[int] = []
        self._atoms: dict[int, int] = {}

    def size(self, expression: Polynomial) -> int:
        pending = sorted(polynomials.atoms_of(expression) - self._atoms.keys())
        while pending:  # a chain of atoms may be too long for recursion
            atom = self._record.atoms[number := pending[-1]]
            operands = set().union(*map(polynomials.atoms_of, atom.operands))
            if not all(0 <= operand < number for operand in operands):
                raise ValueError(f"size {number} is made of a later one")
            if waiting := operands - self._atoms.keys():
                pending += waiting
            else:
                self._atoms[pending.pop()] = self._value_of(atom)
        total = 0
        for product, coefficient in expression:
            for number in product:
                coefficient *= self._atoms[number]
                if len(product) > 1:
                    _require_small(coefficient)
            total += coefficient
        return total

    def _value_of(self, atom: Atom) -> int:
        if atom.operation == VARIABLE:
            return self.variables[atom.detail]
        operands = [self.size(each) for each in atom.operands]
        if atom.operation != CALL:
            return ON_SIZES[atom.operation](*operands)
        function, position = atom.detail
        results = per_request(function)(*operands)
        return results if position is None else results[position]

    def resized(self, value: Any) -> Any:
        """A shape or a descriptor of the recorded network, with the new values."""
        return substituted(value, lambda size: self.size(size.terms))

    def new_values(self, phase: int, reading: Sequence[int] | None) -> list[int]:
        """The values of a phase's variables in a reading, or else in the recorded example."""
        record = self._record.phases[phase]
        values = [value for _, value in record.variables]
        if reading is None:
            return values
        if len(reading) != len(record.expected):
            raise GuardError(f"a tensor has {len(record.expected)} values")
        found = {}
        for expression, value in zip(record.expected, reading, strict=True):
            number = polynomials.as_atom(expression)
            if number is not None and self._record.atoms[number].operation == VARIABLE:
                found[self._record.atoms[number].detail] = value
        return [found[len(self.variables) + i] for i in range(len(values))]

    def add_variables(self, phase: int, target: FreeSizes, reading: Sequence[int] | None) -> None:
        """Give the phase's variables twins in `target`."""
        names = (name for name, _ in self._record.phases[phase].variables)
        self.variables += list(map(target.add_variable, names, self.new_values(phase, reading)))

    def require_guards(self, phase: int) -> None:
        """Check the phase's guards. Where the new values are sizes, that guards them too."""
        for guard in self._record.phases[phase].guards:
            try:
                size = self.size(guard.expression)
            except ZeroDivisionError:
                raise GuardError("a divisor is not 0") from None
            if guard.lowest is not None and guard.lowest == guard.highest:
                _require(size == guard.lowest, size, "is", guard.lowest)
            _require(
                guard.lowest is None or size >= guard.lowest, size, "is at least", guard.lowest
            )
            _require(
                guard.highest is None or size <= guard.highest, size, "is at most", guard.highest
            )
            for value in guard.excluded:
                _require(size != value, size, "is not", value)

    def expected(self, phase: int) -> tuple[int, ...]:
        """What the phase's reading must give. Ask before `require_guards` simplifies it."""
        return tuple(self._exactly(each) for each in self._record.phases[phase].expected)

    def _exactly(self, expression: Polynomial) -> int:
        number = polynomials.as_atom(expression)
        return (
            self.size(expression) if number is None else self._value_of(self._record.atoms[number])
        )


def _require_small(size: int) -> None:
    """A damaged file could square a size again and again, until nothing can compute it."""
    factors = sum(len(product) for product, _ in terms_of(size))
    if factors > _MOST_FACTORS or example(size).bit_length() > _MOST_BITS:
        raise GuardError("sizes are small enough to compute")


def _require(holds: bool, size: int, relation: str, bound: int | None) -> None:
    if not holds:
        raise GuardError(f"{size} {relation} {bound}, and here it is {example(size)}")
