"""The parts of an expression that are no sum or product: variables, quotients and the like."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import attrs

from armpy.sizes.polynomials import Polynomial, as_atom, as_number, atoms_of

VARIABLE, CALL = "variable", "call"
#: What each other operation computes from the values of its operands.
OPERATIONS: dict[str, Callable[..., int]] = {
    "floor_div": operator.floordiv,
    "min": min,
    "max": max,
    "is_not_negative": lambda value: int(value >= 0),
}


@attrs.frozen
class Atom:
    operation: str
    operands: tuple[Polynomial, ...] = ()
    #: A variable's number; for a call, the function and the position among its results.
    detail: Any = None


class Atoms:
    """The atoms of one plan, by number. An atom's operands consist of earlier atoms."""

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        #: Each atom's value in the example.
        self.examples: list[int] = []
        #: The number of the last variable that each atom depends on.
        self.last_variables: list[int] = []
        #: Each variable's name.
        self.names: list[str] = []
        #: The variables after this many come from readings.
        self.input_count = 0
        self.shows_examples = False
        self._numbers: dict[Atom, int] = {}

    def add_variable(self, name: str, example: int) -> int:
        self.names.append(name)
        return self.add(Atom(VARIABLE, detail=len(self.names) - 1), example)

    def add(self, atom: Atom, example: int) -> int:
        """The atom's number, which is new unless an equal atom has one."""
        if atom not in self._numbers:
            self._numbers[atom] = len(self.atoms)
            self.atoms.append(atom)
            self.examples.append(example)
            self.last_variables.append(
                max(map(self.last_variable_of, atom.operands), default=atom.detail)
            )
        return self._numbers[atom]

    def example_of(self, a: Polynomial) -> int:
        return sum(c * math.prod(map(self.examples.__getitem__, product)) for product, c in a)

    def last_variable_of(self, a: Polynomial) -> int:
        return max((self.last_variables[atom] for atom in atoms_of(a)), default=-1)

    def needed_by(self, polynomials: list[Polynomial]) -> list[int]:
        """The atoms that these depend on, each after its own operands."""
        needed = set().union(*map(atoms_of, polynomials))
        for number in range(max(needed, default=-1), -1, -1):
            if number in needed:
                needed.update(*map(atoms_of, self.atoms[number].operands))
        return sorted(needed)

    def text(self, a: Polynomial) -> str:
        """The expression as a person would write it, such as "2*batch*(width//4) + 1"."""
        if (atom := as_atom(a)) is not None:
            return self._atom_text(atom)
        terms = []
        for product, coefficient in a:
            factors = [self._factor_text(atom) for atom in product]
            if coefficient == len(product) == 1 and self.atoms[product[0]].operation == "floor_div":
                factors = [self._atom_text(product[0])]
            if abs(coefficient) != 1 or not factors:
                factors.insert(0, str(abs(coefficient)))
            terms.append(f"{'-' if coefficient < 0 else '+'} {'*'.join(factors)}")
        text = " ".join(terms) or "+ 0"
        return text[2:] if text[0] == "+" else f"-{text[2:]}"

    def _factor_text(self, number: int) -> str:
        has_operator = self.atoms[number].operation in ("floor_div", "is_not_negative")
        return f"({self._atom_text(number)})" if has_operator else self._atom_text(number)

    def _operand_text(self, a: Polynomial) -> str:
        if (atom := as_atom(a)) is not None:
            return self._factor_text(atom)
        return f"({self.text(a)})" if as_number(a) is None else self.text(a)

    def _atom_text(self, number: int) -> str:
        atom = self.atoms[number]
        if atom.operation == VARIABLE:
            return self.names[atom.detail]
        if atom.operation == "floor_div":
            return "//".join(map(self._operand_text, atom.operands))
        if atom.operation == "is_not_negative":
            return f"{self.text(atom.operands[0])} >= 0"
        call = f"({', '.join(map(self.text, atom.operands))})"
        if atom.operation == CALL:
            function, position = atom.detail
            return f"{function.__name__}{call}[{position}]"
        return atom.operation + call
