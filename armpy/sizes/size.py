"""An integer that depends on the request."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from armpy.sizes import polynomials
from armpy.sizes.atoms import OPERATIONS, Atom
from armpy.sizes.guards import Guards
from armpy.sizes.polynomials import Polynomial

# Annotations say `int` for both. A real subclass would let NumPy and `range` read the example's
# value without leaving a guard.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object

_Operation = Callable[[Guards, Polynomial, Polynomial], Any]


def _operator(on_integers: _Operation, on_floats: Callable[..., Any], swap: bool = False) -> Any:
    """One of Python's binary operators. With a float it pins the size."""

    def method(self: Size, other: Any) -> Any:
        if (terms := self.terms_of(other)) is not None:
            return on_integers(self.guards, *(terms, self.terms)[:: 1 if swap else -1])
        if isinstance(other, float | np.floating) and math.isfinite(other):
            return on_floats(*(other, int(self))[:: 1 if swap else -1])
        if isinstance(other, float | np.floating):  # every integer gives the same result
            return on_floats(*(other, self.example)[:: 1 if swap else -1])
        return NotImplemented

    return method


def _arithmetic(on_integers: _Operation, on_floats: Callable[..., Any]) -> tuple[Any, Any]:
    def sized(guards: Guards, a: Polynomial, b: Polynomial) -> int:
        return Size.of(guards, on_integers(guards, a, b))

    return _operator(sized, on_floats), _operator(sized, on_floats, swap=True)


def _is_less(guards: Guards, a: Polynomial, b: Polynomial) -> bool:
    return guards.is_negative(polynomials.subtract(a, b))


def _is_equal(guards: Guards, a: Polynomial, b: Polynomial) -> bool:
    return a == b or guards.is_zero(polynomials.subtract(a, b))


def applied(guards: Guards, operation: str, *operands: Polynomial) -> Polynomial:
    """An operation on some expressions, as an atom."""
    example = OPERATIONS[operation](*map(guards.example_of, operands))
    return polynomials.of_atom(guards.add(Atom(operation, operands), example))


def _floor_div(guards: Guards, a: Polynomial, b: Polynomial) -> Polynomial:
    a, b = guards.simplified(a), guards.simplified(b)
    if guards.is_zero(b):
        raise ZeroDivisionError("integer division by zero")
    if (quotient := polynomials.exact_quotient(a, b)) is not None:
        return quotient
    if (divisor := polynomials.as_number(b)) is None:
        return applied(guards, "floor_div", a, b)
    if divisor < 0:
        a, divisor = polynomials.scaled(a, -1), -divisor
    # Whole multiples of the divisor come out, so that the usual ways to write a quotient agree.
    whole = polynomials.collected((product, c // divisor) for product, c in a)
    rest = polynomials.subtract(a, polynomials.scaled(whole, divisor))
    return polynomials.add(whole, _small_quotient(guards, rest, divisor))


def _small_quotient(guards: Guards, a: Polynomial, divisor: int) -> Polynomial:
    """`a // divisor`, where every coefficient lies between 0 and the divisor."""
    if polynomials.as_number(a) is not None:
        return ()
    factor, core, offset = polynomials.split(a)
    common = math.gcd(factor, divisor)
    factor, offset, divisor = factor // common, offset // common, divisor // common
    a = polynomials.add(polynomials.scaled(core, factor), polynomials.constant(offset))
    number = polynomials.as_atom(core)
    if number is not None and factor == 1 and guards.atoms[number].operation == "floor_div":
        inner, inner_divisor = guards.atoms[number].operands
        if (first := polynomials.as_number(inner_divisor)) is not None:
            joined = polynomials.add(inner, polynomials.constant(offset * first))
            return _floor_div(guards, joined, polynomials.constant(first * divisor))
    return applied(guards, "floor_div", a, polynomials.constant(divisor))


def _modulo(guards: Guards, a: Polynomial, b: Polynomial) -> Polynomial:
    return polynomials.subtract(a, polynomials.multiply(_floor_div(guards, a, b), b))


class Size(_Integer):
    """An integer expression over a model's free sizes, which behaves as its value would.

    Two sizes hash alike only if they are the same expression, so a set or a dict never compares
    their values. Use `==` to learn whether they are equal.

    Attributes:
        example: Its value in the request that was planned.

    Examples:
        >>> width = armpy.sizes.FreeSizes().add_size("width", 9)
        >>> (width - 3) // 2 + 1
        (width + 1)//2 - 1
    """

    __slots__ = ("guards", "terms")

    guards: Guards
    terms: Polynomial

    @staticmethod
    def of(guards: Guards, terms: Polynomial) -> int:
        """The size for an expression, or a plain integer if that depends on nothing."""
        terms = guards.simplified(terms)
        number = polynomials.as_number(terms)
        return Size.exactly(guards, terms) if number is None else number

    @staticmethod
    def exactly(guards: Guards, terms: Polynomial) -> Size:
        """The size for an expression as it stands, whatever the guards say of its atoms."""
        size: Any = object.__new__(Size)
        size.guards, size.terms = guards, terms
        return size

    def terms_of(self, other: Any) -> Polynomial | None:
        """Another operand as an expression, or None if it is no integer of this plan."""
        if type(other) is Size:
            return other.terms if other.guards is self.guards else None
        return polynomials.constant(int(other)) if isinstance(other, int | np.integer) else None

    @property
    def example(self) -> int:
        return self.guards.example_of(self.terms)

    @property
    def last_variable(self) -> int:
        """The number of the variable whose value is the last that this size has to wait for."""
        return self.guards.last_variable_of(self.terms)

    __add__, __radd__ = _arithmetic(lambda _, a, b: polynomials.add(a, b), operator.add)
    __sub__, __rsub__ = _arithmetic(lambda _, a, b: polynomials.subtract(a, b), operator.sub)
    __mul__, __rmul__ = _arithmetic(lambda _, a, b: polynomials.multiply(a, b), operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(_floor_div, operator.floordiv)
    __mod__, __rmod__ = _arithmetic(_modulo, operator.mod)

    __eq__ = _operator(_is_equal, operator.eq)
    __lt__ = _operator(_is_less, operator.lt)
    __gt__ = _operator(_is_less, operator.lt, swap=True)
    __ge__ = _operator(lambda *operands: not _is_less(*operands), operator.ge)
    __le__ = _operator(lambda *operands: not _is_less(*operands), operator.ge, swap=True)

    def __bool__(self) -> bool:
        return not self.guards.is_zero(self.terms)

    def __neg__(self) -> int:
        return self * -1

    def __pos__(self) -> int:
        return self

    def __abs__(self) -> int:
        return -self if self < 0 else self

    def __divmod__(self, other: Any) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[int, int]:
        return other // self, other % self

    def __pow__(self, exponent: Any, modulus: None = None) -> Any:  # type: ignore[override]
        is_small = type(exponent) is int and 0 <= exponent <= 4
        return math.prod([self] * exponent) if is_small else int(self) ** exponent

    def __rshift__(self, bits: Any) -> int:
        return self // (1 << bits)

    def __lshift__(self, bits: Any) -> int:
        return self * (1 << bits)

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other if _is_number(other) else NotImplemented

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self) if _is_number(other) else NotImplemented

    def __index__(self) -> int:
        example = self.example
        _is_equal(self.guards, self.terms, polynomials.constant(example))
        return example

    def bit_length(self) -> int:
        return int(self).bit_length()

    def __hash__(self) -> int:
        return hash((id(self.guards), self.terms))

    def __repr__(self) -> str:
        return str(self.example) if self.guards.shows_examples else self.guards.text(self.terms)

    def __format__(self, specification: str) -> str:
        """A message that asks for a number's format, such as thousands, gets the example."""
        return format(self.example, specification) if specification else repr(self)

    def __deepcopy__(self, memo: object) -> Size:
        return self


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number | Size)


def index(value: SupportsIndex) -> int:
    """Like `operator.index`, but a `Size` stays free.

    Args:
        value: A Python or NumPy integer, or a `Size`.

    Raises:
        TypeError: It is no integer.
    """
    if type(value) is Size:
        return Size.of(value.guards, value.terms)
    return operator.index(value)
