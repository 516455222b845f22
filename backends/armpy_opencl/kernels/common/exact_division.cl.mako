## Defines `divide`, for a quotient that is then compared or rounded to a whole number. OpenCL lets
## a float32 quotient be 2.5 ulp off, and this one is corrected where the device may do that.
<%!
from armpy_opencl.codegen.operations import corrected_quotient
from armpy_opencl.codegen.statements import StatementWriter
from armpy_opencl.codegen.types import value_type
%>

<%def name="function(dtype, width)">
<%
    vector, writer = value_type(dtype, width), StatementWriter(target, width, dtype, [])
    is_exact = target.uses_clang_extensions or dtype == "float64"
    quotient = "a / b" if is_exact else corrected_quotient(writer, "a", "b")
%>
${target.function()} ${vector} ${prefix}divide(${vector} a, ${vector} b) {
    #pragma OPENCL FP_CONTRACT OFF
    % for statement in writer.statements:
    ${statement}
    % endfor
    return ${quotient};
}
</%def>
