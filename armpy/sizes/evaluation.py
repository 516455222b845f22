"""Computes sizes for a request, by a Python function that is written for them once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from armpy.sizes.atoms import CALL, OPERATIONS, VARIABLE
from armpy.sizes.polynomials import Polynomial
from armpy.sizes.size import Size

#: The value of each of a plan's variables in one request, by the variable's number.
Values = Sequence[int]
Evaluator = Callable[[Values], tuple[int, ...]]


def evaluator(sizes: Iterable[int]) -> Evaluator:
    """Make a function that computes many sizes of one plan, each in a few tens of nanoseconds.

    Args:
        sizes: Sizes and plain integers.

    Returns:
        A function from the values of the plan's variables to those of `sizes`, as a tuple.

    Examples:
        >>> width = armpy.sizes.FreeSizes().add_size("width", 9)
        >>> armpy.sizes.evaluator([width // 2, 3])([100])
        (50, 3)
    """
    sizes = list(sizes)
    free = [size for size in sizes if type(size) is Size]
    if not free:
        fixed = tuple(sizes)
        return lambda _: fixed
    table = free[0].guards
    # The source holds only numbers and names that are made here, and no text from a model.
    lines: list[str] = []
    names: dict[Any, str] = {}
    functions: dict[str, Any] = dict(OPERATIONS)

    def assigned(key: Any, source: Callable[[], str]) -> str:
        if key not in names:
            text = source()
            names[key] = f"v{len(names)}"
            lines.append(f"    {names[key]} = {text}")
        return names[key]

    def name_of(a: Polynomial) -> str:
        terms = ("*".join([f"{c:d}", *(names[atom] for atom in product)]) for product, c in a)
        return assigned(a, lambda: " + ".join(terms) or "0")

    def source_of(number: int) -> str:
        atom = table.atoms[number]
        operands = ", ".join(map(name_of, atom.operands))
        if atom.operation == VARIABLE:
            return f"values[{atom.detail:d}]"
        if atom.operation != CALL:
            return f"{atom.operation}({operands})"
        function, position = atom.detail
        functions[f"call{number}"] = function
        results = assigned((function, atom.operands), lambda: f"call{number}({operands})")
        return results if position is None else f"{results}[{position:d}]"

    for number in table.needed_by([size.terms for size in free]):
        assigned(number, lambda: source_of(number))  # noqa: B023 - it is called at once
    results = [name_of(size.terms) if type(size) is Size else f"{size:d}" for size in sizes]
    exec(
        "\n".join(["def evaluate(values):", *lines, f"    return {', '.join(results)},"]), functions
    )
    return functions.pop("evaluate")  # left in its own globals, it would be freed late
