"""The variables of one plan: where each gets its value, and what the plan assumes of them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from armpy.sizes import polynomials
from armpy.sizes.atoms import VARIABLE, Atom
from armpy.sizes.guards import Guard, Guards
from armpy.sizes.size import Size
from armpy.sizes.substitution import example

#: What a run has found at each reading, by the reading's label.
Observed = Mapping[str, tuple[int, ...]]


def first_readings(labels: Sequence[str], observed: Observed) -> list[tuple[int, ...]]:
    """The values of these readings, up to the first that no run has found."""
    return [observed[label] for label in itertools.takewhile(observed.__contains__, labels)]


class FreeSizes:
    """The free sizes of a network, and the guards on them.

    A variable is a size of an input, or comes from a *reading*: some integers that the run fetches
    from a tensor, such as the number of boxes that a detector has kept. Planning goes by a guess at
    each reading. If the real values then fail a guard, the model is planned again with those.

    Args:
        observed: The real values of the readings, as far as a run has found them.
    """

    def __init__(self, observed: Observed | None = None) -> None:
        self.observed = dict(observed or {})
        #: What each reading is expected to give. Its own new variables fit any value.
        self.readings: list[tuple[int, ...]] = []
        #: Says what each reading reads. Unlike its number, that holds in a model's other plans too.
        self.labels: list[str] = []
        #: Other likely outcomes of some readings, each with the reading's number.
        self.other_readings: list[tuple[int, tuple[int, ...]]] = []
        #: How many variables are known once each reading has been made.
        self.variable_counts: list[int] = []
        #: The variables by number. The first `input_count` are sizes of the inputs.
        self.variables: list[Size] = []
        #: With 0, `add_size` leaves it to later code whether an empty axis needs another network.
        self.least_size = 1
        self._guards = Guards()

    @property
    def input_count(self) -> int:
        """How many of the variables are sizes of the inputs."""
        return self._guards.input_count

    @input_count.setter
    def input_count(self, count: int) -> None:
        self._guards.input_count = count

    def add_size(self, name: str, example: int) -> int:
        """Add a variable for the size of an axis. A plan serves either 0 or all sizes above that.

        Args:
            name: Its name in messages. A number is added if the name is taken.
            example: Its value in the request that is being planned.
        """
        size = self.add_variable(name, example)
        _ = size >= self.least_size if example > 0 else int(size)
        return size

    def add_variable(self, name: str, example: int) -> Size:
        """Like `add_size`, for an integer that may have any value."""
        guards = self._guards
        name = f"{name}_{len(guards.names)}" if name in guards.names else name
        variable = Size.exactly(guards, polynomials.of_atom(guards.add_variable(name, example)))
        self.variables.append(variable)
        return variable

    def next_label(self, subject: str) -> str:
        """The label for the next reading. `subject` names a tensor or a layer."""
        start = f"{subject} #"
        return f"{start}{sum(label.startswith(start) for label in self.labels)}"

    def add_reading(self, expected: Sequence[int], label: str) -> int:
        """Add a reading, and return its number. Its new variables must be the latest ones."""
        self.readings.append(tuple(expected))
        self.labels.append(label)
        self.variable_counts.append(len(self.variables))
        return len(self.readings) - 1

    @property
    def has_guessed(self) -> bool:
        """Whether some reading's example is a guess, which an error in planning may be due to."""
        return any(label not in self.observed for label in self.labels)

    @property
    def example_readings(self) -> Observed:
        """What each reading gives in the request that is being planned."""
        return dict(zip(self.labels, example(self.readings), strict=True))

    @property
    def names(self) -> list[str]:
        return self._guards.names

    @property
    def atoms(self) -> list[Atom]:
        return self._guards.atoms

    def show_examples(self) -> None:
        """Print each size as its example from now on. Such a network serves only for its errors."""
        self._guards.shows_examples = True

    def guard_of(self, number: int) -> Guard | None:
        """The guard on a variable by itself, if there is such a variable."""
        known = number < len(self.variables)
        return self._guards.guards.get(self.variables[number].terms) if known else None

    def variables_in(self, sizes: Sequence[Size]) -> list[Size]:
        """The variables that some sizes depend on."""
        guards = self._guards
        atoms = (guards.atoms[x] for x in guards.needed_by([size.terms for size in sizes]))
        return [self.variables[atom.detail] for atom in atoms if atom.operation == VARIABLE]

    def guards(self) -> list[tuple[Size, Guard]]:
        """Each expression that planning has compared, with the values that it may have."""
        return [(Size.exactly(self._guards, x), guard) for x, guard in self._guards.guards.items()]

    def describe_guards(self) -> list[str]:
        return [guard.describe(str(size)) for size, guard in self.guards()]
