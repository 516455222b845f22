"""Straight-line C over vectors of one width."""

from __future__ import annotations

import attrs

from armpy import DataType
from armpy_opencl.codegen import vectors
from armpy_opencl.codegen.target import Target
from armpy_opencl.codegen.types import value_type


@attrs.frozen
class StatementWriter:
    """Collects statements on values of `dtype`. Blocks made by `of` share the statements."""

    target: Target
    width: int
    dtype: DataType
    statements: list[str]

    def of(self, dtype: DataType | str) -> StatementWriter:
        return attrs.evolve(self, dtype=DataType(dtype))

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def unsigned(self) -> StatementWriter:
        return self.of(f"uint{self.bits}")

    def new_name(self) -> str:
        """A name for the variable that the next statement declares."""
        return f"v{len(self.statements)}"

    def let(self, value: str) -> str:
        """Name a value. Products and sums in separate statements are rounded separately."""
        name = self.new_name()
        self.statements.append(f"{value_type(self.dtype, self.width)} {name} = {value};")
        return name

    def splat(self, scalar: str | int) -> str:
        return f"(({value_type(self.dtype, self.width)})({scalar}))"

    def cast(self, value: str) -> str:
        return vectors.cast(self.target, value_type(self.dtype), self.width, value)

    def reinterpret(self, value: str) -> str:
        return vectors.reinterpret(self.target, value_type(self.dtype), self.width, value)

    def magnitude(self, x: str) -> str:
        """A float without its sign."""
        return self.reinterpret(f"{self.unsigned.reinterpret(x)} & ~{self._sign_bit}")

    def with_sign_of(self, x: str, magnitude: str) -> str:
        bits = self.unsigned.reinterpret
        return self.reinterpret(f"{bits(magnitude)} | ({bits(x)} & {self._sign_bit})")

    @property
    def _sign_bit(self) -> str:
        return f"({self.unsigned.splat(1)} << {self.bits - 1})"
