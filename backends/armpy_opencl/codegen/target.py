"""The processor that a kernel is written for: its vectors, its registers, its instructions."""

from __future__ import annotations

import attrs


@attrs.frozen
class Target:
    """A `native` target puts kernel bodies in functions compiled for the host's real features.

    Code there is compiled by clang. It must not pass vectors wider than 128 bits to OpenCL's
    built-in functions: they were compiled for PoCL's default processor, with another ABI.
    """

    name: str
    #: How many float32 values one vector holds.
    lanes: int
    registers: int
    #: The argument of clang's `target` attribute; empty for portable OpenCL C.
    features: str = ""

    @property
    def native(self) -> bool:
        return bool(self.features)

    def has(self, feature: str) -> bool:
        return feature in self.features.split(",")

    def function(self, inlined: bool = True) -> str:
        """What stands before the return type of a kernel body or of a function that it calls."""
        if not self.native:
            return "static inline"
        inlining = "always_inline" if inlined else "noinline"
        width = f"min_vector_width({32 * self.lanes})"
        return f'static __attribute__((target("{self.features}"), {width}, {inlining}))'
