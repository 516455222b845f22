"""Checks a request against a plan's guards, as its sizes become known."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from armpy.errors import ArmpyError
from armpy.sizes.evaluation import Values, evaluator
from armpy.sizes.free_sizes import FreeSizes, Observed, first_readings
from armpy.sizes.guards import Guard
from armpy.sizes.size import Size


class _Check:
    """Some guards, which are evaluated together."""

    def __init__(self, guards: Sequence[tuple[int, Guard]]) -> None:
        self._evaluate = evaluator(size for size, _ in guards)
        self._lowest = [guard.lowest for _, guard in guards]
        self._highest = [guard.highest for _, guard in guards]
        self._excluded = [guard.excluded for _, guard in guards]

    def passes(self, variables: Values) -> bool:
        try:
            found = self._evaluate(variables)
        except (ArithmeticError, ValueError, ArmpyError):  # it relied on a guard that fails
            return False
        return (
            all(map(operator.le, self._lowest, found))
            and all(map(operator.le, found, self._highest))
            and not any(map(operator.contains, self._excluded, found))
        )


class _ReadingCheck:
    def __init__(self, expected: Sequence[int], new: Sequence[Size], guards: _Check) -> None:
        terms = [each.terms if type(each) is Size else None for each in expected]
        self._new_positions = [terms.index(variable.terms) for variable in new]
        self._expected, self._guards = evaluator(expected), guards
        self._length = len(expected)

    def passes(self, reading: tuple[int, ...], variables: list[int]) -> bool:
        if len(reading) != self._length:
            return False
        variables += [reading[position] for position in self._new_positions]
        return self._guards.passes(variables) and self._expected(variables) == reading


class Conditions:
    """Everything that a finished plan has assumed: first of the inputs, then of each reading."""

    def __init__(self, sizes: FreeSizes) -> None:
        guards = [(size.last_variable, size, guard) for size, guard in sizes.guards()]

        def between(first: int, end: int) -> _Check:
            return _Check([(size, guard) for last, size, guard in guards if first <= last < end])

        known, self._labels = sizes.input_count, tuple(sizes.labels)
        self._inputs, self._readings = between(0, known), []
        for expected, count in zip(sizes.readings, sizes.variable_counts, strict=True):
            new = sizes.variables[known:count]
            self._readings.append(_ReadingCheck(expected, new, between(known, count)))
            known = count

    def admit_inputs(self, input_sizes: Values) -> bool:
        return self._inputs.passes(input_sizes)

    def admit(self, input_sizes: Values, observed: Observed) -> bool:
        """Whether the plan may serve a request, to judge by its inputs and first readings."""
        variables, found = list(input_sizes), first_readings(self._labels, observed)
        return self._inputs.passes(variables) and all(
            check.passes(reading, variables)
            for check, reading in zip(self._readings, found, strict=False)
        )

    def admit_reading(self, number: int, reading: tuple[int, ...], variables: list[int]) -> bool:
        """Whether the plan may go on after a reading. Its new sizes are added to `variables`."""
        return self._readings[number].passes(reading, variables)
