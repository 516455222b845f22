"""An instruction set that test_targets.py adds to a copy of the backend.

Its one "instruction" is written in plain C, so it runs on any processor. It is a dot product like
Arm's sdot, which takes four signed bytes and has no form for 16-bit weights.
"""

import attrs

from armpy_opencl.codegen.target import Target


@attrs.frozen
class Toy(Target):
    uses_clang_extensions = True
    runs_on_host = True

    def declarations(self):
        return f"""
            {self.function()} int4 toy_dot(int4 a, int4 b) {{
                int4 sums = 0;
                for (int up = 0; up < 32; up += 8) sums += (a << up >> 24) * (b << up >> 24);
                return sums;
            }}"""

    def dot_depth(self, weights_fit_int8):
        return 4 if weights_fit_int8 else 1

    def dot_input_shift(self, dtype, dot):
        return -128 if dtype.is_unsigned else 0

    def broadcast(self, vector, dtype, dot, name, pointer):
        if dot == 1:
            return None
        shift = " ^ (int)0x80808080" if dtype.is_unsigned else ""
        return f"const {vector} {name} = ({vector})(*(__global const int *)({pointer})){shift};"

    def dot_product(self, vector, dot, sums, x, weights):
        return f"{sums} += toy_dot({x}, {weights});"


TARGETS = (Toy("toy", lanes=4, registers=32),)
