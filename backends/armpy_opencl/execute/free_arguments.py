"""Computes the kernel arguments that depend on the request."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.errors import UnsupportedError
from armpy.sizes import Size, evaluator
from armpy.sizes.evaluation import Evaluator
from armpy_opencl.execute.launch import ConvertedSize, Scalar
from armpy_opencl.execute.source import converted_size

_INT32 = np.dtype(np.int32)
_LOWEST, _HIGHEST = -(1 << 31), (1 << 31) - 1


def is_free(scalar: Scalar) -> bool:
    return type(scalar) is Size or type(scalar) is ConvertedSize


class FreeArguments:
    """Numbers the distinct free scalars of some launches, and then evaluates them together."""

    def __init__(self) -> None:
        #: Each argument's type.
        self.types: list[np.dtype[Any]] = []
        self._sizes: list[int] = []
        self._numbers: dict[object, int] = {}
        self._converted: list[int] = []

    def number_of(self, scalar: Any) -> int:
        converted = type(scalar) is ConvertedSize
        size, dtype = (scalar.size, scalar.dtype) if converted else (scalar, _INT32)
        key = size.terms, dtype, converted
        if key not in self._numbers:
            if converted:
                self._converted.append(len(self._sizes))
            self._numbers[key] = len(self._sizes)
            self._sizes.append(size)
            self.types.append(dtype)
        return self._numbers[key]

    @functools.cached_property
    def _evaluate(self) -> Evaluator:
        return evaluator(self._sizes)

    def bits(self, values: Sequence[int]) -> Sequence[int]:
        """Each argument as an int64 whose first bytes are those of the argument.

        Raises:
            UnsupportedError: An argument does not fit in 32 bits.
        """
        found = self._evaluate(values)
        if not self._converted:
            return _checked(found)
        results = list(found)
        converted = [(number, results[number]) for number in self._converted]
        for number in self._converted:
            results[number] = 0
        _checked(results)
        for number, value in converted:
            if self.types[number].kind == "f" or not 0 <= value <= _HIGHEST:
                data = converted_size(value, self.types[number]).tobytes()
                value = int.from_bytes(data, "little", signed=True)
            results[number] = value
        return results


def _checked(arguments: Sequence[int]) -> Sequence[int]:
    if arguments and (max(arguments) > _HIGHEST or min(arguments) < _LOWEST):
        raise UnsupportedError(
            f"a kernel's argument would be {max(arguments, key=abs):,} at these sizes, "
            "and GpuAcc's kernels count with 32 bits"
        )
    return arguments
