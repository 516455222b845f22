"""Straight-line C over vectors of one width."""

from __future__ import annotations

import attrs

from armpy import DataType
from armpy_opencl.codegen import vectors
from armpy_opencl.codegen.target import Target
from armpy_opencl.codegen.types import value_type, vector_of


@attrs.frozen
class Block:
    """Collects statements on values of `dtype`. Blocks made by `of` share the statements."""

    target: Target
    width: int
    dtype: DataType
    statements: list[str]

    def of(self, dtype: DataType | str) -> Block:
        return attrs.evolve(self, dtype=DataType(dtype))

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def unsigned(self) -> Block:
        return self.of(f"uint{self.bits}")

    def let(self, value: str) -> str:
        """Name a value. Products and sums in separate statements are rounded separately."""
        name = f"v{len(self.statements)}"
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

    def instruction(self, mnemonic: str, *operands: str) -> str:
        """Apply an AVX instruction to named values, a register's worth at a time."""
        lanes = min(self.width, 32 * self.target.lanes // self.bits)
        register = vector_of(value_type(self.dtype), lanes)
        # Only the 512-bit forms of some instructions reach the upper sixteen registers.
        kind = "v" if lanes * self.bits == 512 else "x"
        if kind == "v":
            mnemonic = mnemonic.replace("vround", "vrndscale")
        places = ", ".join(f"%{place}" for place in range(len(operands), -1, -1))
        parts = []
        for first in range(0, self.width, lanes):
            swizzle = ".s" + "0123456789abcdef"[first : first + lanes]
            inputs = ", ".join(f'"{kind}"(({register})({each}{swizzle}))' for each in operands)
            parts.append(part := f"v{len(self.statements)}")
            self.statements.append(
                f'{register} {part}; __asm__("{mnemonic} {places}" : "={kind}"({part}) : {inputs});'
            )
        return self.let(self.splat(", ".join(parts)))
