"""Ways to compare sizes, and to choose by them, that leave no guard."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from armpy.sizes import polynomials
from armpy.sizes.atoms import CALL, Atom
from armpy.sizes.size import Size, applied
from armpy.sizes.substitution import example

_Function = TypeVar("_Function", bound=Callable[..., int | Sequence[int]])


def _range_of(value: int) -> tuple[float, float]:
    return value.guards.range_of(value.terms) if type(value) is Size else (value, value)


def same(a: int | Sequence[int], b: int | Sequence[int]) -> bool:
    """Whether two sizes, or two shapes, are equal in every request that the plan serves.

    Use this in place of `==` to decide on a short cut, where False is never wrong.

    Args:
        a: A size or a shape.
        b: Another.
    """
    if type(a) is Size or type(b) is Size:
        return _range_of(a - b) == (0, 0)  # type: ignore[operator]
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        if {int}.issuperset(map(type, (*a, *b))):
            return tuple(a) == tuple(b)
        return len(a) == len(b) and all(map(same, a, b))
    return a == b


def surely_at_least(a: int, b: int) -> bool:
    """Whether `a >= b` is known to hold in every request that the plan serves.

    Args:
        a: A size.
        b: Another.
    """
    return _range_of(a - b)[0] >= 0


def planned_empty(shape: Sequence[int]) -> bool:
    """Like `not all(shape)`, for code that is also right for a shape without elements.

    A size that data decides, such as a number of detections, then leaves a guard only if it is 0 in
    the example. Otherwise each pattern of such zeros would need a plan of its own.

    Args:
        shape: A shape.
    """
    return not all((_is_read(size) and example(size)) or size for size in shape)


def _is_read(size: int) -> bool:
    return type(size) is Size and size.last_variable >= size.guards.input_count


def at_least(a: int, b: int) -> int:
    """1 in the requests where `a >= b`, and 0 in the others.

    Args:
        a: A size.
        b: Another.
    """
    lowest, highest = _range_of(difference := a - b)
    if lowest >= 0 or highest < 0:
        return int(lowest >= 0)
    assert isinstance(difference, Size)
    guards = difference.guards
    return Size.of(guards, applied(guards, "is_not_negative", difference.terms))


def equal(a: int, b: int) -> int:
    """1 in the requests where `a == b`, and 0 in the others.

    Args:
        a: A size.
        b: Another.
    """
    return at_least(a, b) - at_least(a, b + 1)


def choose(condition: int, yes: int, no: int) -> int:
    """One of two sizes, request by request.

    Args:
        condition: 1 or 0, as from `at_least`.
        yes: The result where it is 1.
        no: The result where it is 0.
    """
    return no + condition * (yes - no)


def _extreme(operation: str, a: int, b: int) -> int:
    for high, low in ((a, b), (b, a)):
        if surely_at_least(high, low):
            return high if operation == "max" else low
    size = a if isinstance(a, Size) else b
    assert isinstance(size, Size)
    operands = sorted(size.terms_of(each) or () for each in (a, b))
    return Size.of(size.guards, applied(size.guards, operation, *operands))


def smallest(*sizes: int) -> int:
    """Like `min`, request by request.

    Args:
        *sizes: One or more sizes.
    """
    return functools.reduce(functools.partial(_extreme, "min"), sizes)


def largest(*sizes: int) -> int:
    """Like `max`, request by request.

    Args:
        *sizes: One or more sizes.
    """
    return functools.reduce(functools.partial(_extreme, "max"), sizes)


def per_request(function: _Function) -> _Function:
    """Let a function of plain integers take sizes, by calling it again for each new shape.

    Nothing is known of its results, so they suit a kernel's arguments better than a shape. A .armpy
    file cannot store them.

    Args:
        function: It takes integers by position, and gives an integer, or a tuple or named tuple of
            them. It must depend on nothing else.
    """

    @functools.wraps(function)
    def call(*arguments: int) -> Any:
        size = next((each for each in arguments if type(each) is Size), None)
        if size is None:
            return function(*arguments)
        guards, results = size.guards, function(*example(arguments))
        operands = tuple(size.terms_of(each) or () for each in arguments)

        def result(position: int | None, value: int) -> int:
            atom = guards.add(Atom(CALL, operands, (function, position)), value)
            return Size.of(guards, polynomials.of_atom(atom))

        if not isinstance(results, Sequence):
            return result(None, results)
        return getattr(results, "_make", tuple)(result(*each) for each in enumerate(results))

    return cast(_Function, call)
