"""Standard OpenCL C, which every device compiles."""

from __future__ import annotations

import attrs

from armpy_opencl.codegen.target import Target


@attrs.frozen
class Portable(Target):
    """Leaves the choice of instructions to the driver's compiler."""

    def load_float16(self, width: int, pointer: str) -> str:
        return f"vload_half{width if width > 1 else ''}(0, (__global const half *)({pointer}))"


PORTABLE_128 = Portable("portable128", lanes=4, registers=16)
TARGETS = (PORTABLE_128, Portable("portable", lanes=16, registers=32))
