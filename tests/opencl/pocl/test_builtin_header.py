"""The excerpt of PoCL's header that a program gets."""

import numpy as np
import pytest

import armpy
from armpy_opencl.cl_api import cl
from armpy_opencl.pocl import builtin_header

HEADER = """
#include "base.h"
#define __ovld __attribute__((overloadable))
/* min(x, y);
   #endif */
int __ovld min(int, int);  // a remark; with a semicolon
float __ovld
min(float, float);
#ifdef WITH_HALF
#if A || \\
    B
half __ovld max(half, half);
#endif
#endif
#ifdef WITH_POINTERS
int __ovld *pointer_to(int);
#endif
"""


def test_a_program_gets_every_form_of_the_functions_that_it_names(tmp_path, monkeypatch):
    (header := tmp_path / "opencl-c.h").write_text(HEADER)
    monkeypatch.setattr(builtin_header, "_header_of", lambda device: header)
    assert builtin_header.declarations_for("*pointer_to(min(x, maximum))", None).splitlines() == [
        "#undef _OPENCL_H_",
        "#define __ovld __attribute__((overloadable))",
        "int __ovld min(int, int);",
        "float __ovld",
        "min(float, float);",
        "#ifdef WITH_POINTERS",
        "int __ovld *pointer_to(int);",
        "#endif",
        "#line 1",
    ]


@pytest.mark.parametrize(
    ("function", "is_trimmed"), [("fabs", True), ("JOINED(f, abs)", False)], ids=["named", "pasted"]
)
def test_a_function_is_found_however_it_is_named(pocl, opencl, function, is_trimmed):
    device = armpy.get_backend(opencl).device
    source = "#define JOINED(a, b) a ## b\n" * ("JOINED" in function)
    source += f"__kernel void run(const int n, __global float *x) {{ if (n) *x = {function}(*x); }}"
    values = np.float32([-3])
    buffer = cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    with device.programs.first_use(source):
        program = device.programs.get(source)
        (kernel := cl.Kernel(program, "run")).set_args(np.int32(1), buffer)
        device.programs.rehearse(source, device.queue, kernel, 1, 1)
    cl.enqueue_copy(device.queue, values, buffer)
    assert (values.tolist(), "_OPENCL_H_" in program.source) == ([3], is_trimmed)
