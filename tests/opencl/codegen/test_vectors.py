"""Loads, expressions and partial stores at every width, whatever the target's own."""

import numpy as np
import pytest

import armpy
from armpy import DataType
from armpy.expressions import call, evaluate, trace, typed
from armpy_opencl.codegen.expressions import ExpressionCode
from armpy_opencl.compile.templates import lookup
from armpy_opencl.execute.binding import bind, enqueuer
from armpy_opencl.execute.launch import Buffer, Launch

WIDTHS = (1, 4, 8, 16)
COUNTS = range(-2, 19)
TEMPLATE = f"""
<%! from armpy_opencl.codegen.vectors import load, store_first %>
<%def name="helpers()">
% for width in {WIDTHS}:
${{code.definition(target, f"f{{width}}", width)}}
% endfor
</%def>
<%def name="body()">
y += task * 80 + 1;
% for width in {WIDTHS}:
<% value = code.call(f"f{{width}}", [load(target, code.result_type, width, "x + 1")]) %>
${{store_first(target, code.result_type, width, "y", value, "task - 2")}};
y += 20;
% endfor
</%def>
"""


@pytest.mark.parametrize("name", ["int8", "float16", "int32", "float64"])
def test_only_the_first_lanes_are_stored(opencl, name):
    def function(x):
        rounded = np.floor(np.sqrt(x.cast("float64")) * 9).cast("int32")
        return call("multiply_high", rounded, -(2**30) - 5).cast(name)

    backend, dtype = armpy.get_backend(opencl), DataType(name)
    x = np.arange(3, 20 * 6, 6).astype(name)
    y = np.full((len(COUNTS), len(WIDTHS), 20), 99, name)
    buffers = {}
    for label, array in {"x": x, "y": y}.items():
        info = armpy.TensorInfo(array.shape, dtype)
        handle = backend.create_tensor_handle_factory().create_tensor_handle(info)
        handle.allocate()
        handle.copy_from(array)
        buffers[label] = Buffer(handle, written=label == "y")
    expression = typed(trace(function), (dtype,))
    code = ExpressionCode(expression)
    lookup.put_string("first_lanes.cl.mako", TEMPLATE)
    launch = Launch("first_lanes", {"code": code}, buffers, code.scalars, len(COUNTS), coarse=True)
    enqueuer(backend.device, bind(backend.device, [launch]))()

    for rows, count in zip(y, COUNTS, strict=True):
        for row, width in zip(rows, WIDTHS, strict=True):
            stored = slice(1, 1 + np.clip(count, 0, width))
            row[stored] = evaluate(expression, [x])[stored]
    np.testing.assert_array_equal(buffers["y"].handle.to_numpy(), y)
