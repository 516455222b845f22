"""Python's operators and NumPy's functions, for objects that record instead of computing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np

from armpy.errors import InvalidLayerError

_SAME_IN_NUMPY = (
    "add sign fmod power exp expm1 log log1p sqrt square reciprocal sin cos tan sinh cosh tanh "
    "floor ceil trunc equal not_equal less greater logical_not logical_and logical_or logical_xor "
    "bitwise_and bitwise_or bitwise_xor where clip round exp2 log2 log10 positive"
)
_FROM_NUMPY = {name: name for name in _SAME_IN_NUMPY.split()} | {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "floor_div",
    "remainder": "mod",
    "maximum": "max",
    "minimum": "min",
    "negative": "neg",
    "absolute": "abs",
    "fabs": "abs",
    "rint": "round",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
    "isnan": "is_nan",
    "isinf": "is_inf",
    "isfinite": "is_finite",
    "less_equal": "less_or_equal",
    "greater_equal": "greater_or_equal",
    "invert": "bitwise_not",
    "left_shift": "shift_left",
    "right_shift": "shift_right",
}


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *others: self._operate(name, self, *others)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self._operate(name, other, self)


class Operators:
    """Turns `a + b`, `a > b`, `np.tanh(a)` and their kin into calls of `_operate`."""

    __slots__ = ()

    def _operate(self, name: str, *operands: Any) -> Self:
        raise NotImplementedError

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _forward("floor_div"), _reflected("floor_div")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _forward("shift_left"), _reflected("shift_left")
    __rshift__, __rrshift__ = _forward("shift_right"), _reflected("shift_right")
    __neg__, __abs__, __invert__ = _forward("neg"), _forward("abs"), _forward("bitwise_not")
    __lt__, __le__ = _forward("less"), _forward("less_or_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_or_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __trunc__, __floor__, __ceil__ = _forward("trunc"), _forward("floor"), _forward("ceil")
    __pos__ = _forward("positive")
    __hash__ = object.__hash__

    def __round__(self, digits: int | None = None) -> Self:
        return self._operate("round", self, *([digits] if digits else []))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Self:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return self._numpy_call(name, operands, options)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, operands: Any, options: dict[str, Any]
    ) -> Self:
        return self._numpy_call(function.__name__, operands, options)

    def _numpy_call(self, name: str, operands: Any, options: dict[str, Any]) -> Self:
        if name not in _FROM_NUMPY or options:
            raise InvalidLayerError(
                f"numpy.{name} cannot be traced; these can, without keyword arguments: "
                + ", ".join(sorted(_FROM_NUMPY))
            )
        return self._operate(_FROM_NUMPY[name], *operands)

    def __bool__(self) -> NoReturn:
        raise InvalidLayerError(
            "a traced value has no truth value yet: use numpy.where for `if`, "
            "numpy.maximum and numpy.minimum for max and min, and & and | for `and` and `or`"
        )

    def __float__(self) -> NoReturn:
        raise InvalidLayerError(
            "a traced value is not a number yet: use NumPy's functions in place of the math "
            "module's, and .cast(dtype) in place of float() and int()"
        )

    __int__ = __float__
