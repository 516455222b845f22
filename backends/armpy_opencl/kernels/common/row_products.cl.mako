## Multiplies by a transposed matrix where it lies, and applies an epilogue:
##
##     output[row][column] = the sum over the depth of input[row] * weights[column]
##
## Template parameters
##   lanes                     the values in a vector. They divide the depth.
##   input_type, weight_type   float types
##   epilogue                  see epilogue.cl.mako
## Buffers, besides the epilogue's
##   input     [matrix][rows][depth]
##   weights   [matrix][columns][depth]
## Scalars, besides the epilogue's and those of matrix_tile.cl.mako
##   depth
##
## A task fills one tile of the output, a vector at a time. Each lane's sum is first spread over a
## vector of its own. Then rounds of additions halve the number of vectors, until one is left:
##
##     a0 a1 a2 a3  \  a01 a23 b01 b23  \
##     b0 b1 b2 b3  /                    \  a b c d
##     c0 c1 c2 c3  \  c01 c23 d01 d23   /
##     d0 d1 d2 d3  /                   /
<%namespace name="finish" file="epilogue.cl.mako"/>
<%!
from armpy_opencl.codegen.multiply_add import load_factor
from armpy_opencl.codegen.types import storage_type
%>

<%def name="helpers()">
${epilogue.code.definition(target, prefix + "finish", lanes)}
</%def>

<%def name="body()">
<% vector, rounds = f"float{lanes}", lanes.bit_length() - 1 %>
<%include file="matrix_tile.cl.mako"/>
for (int column = first_column; column < first_column + column_count; column += ${lanes}) {
    const int left = columns - column;
    __global const ${storage_type(weight_type)} *w = weights + (matrix * columns + column) * depth;
    ${finish.load_shared(epilogue, lanes, "column")}
    for (int row = matrix * rows + first_row; row < matrix * rows + end_row; row++) {
        ${vector} ${", ".join(f"sum0_{i} = 0" for i in range(lanes))};
        for (int k = 0; k < depth; k += ${lanes}) {
% if target.has_prefetch:
            ## Each step fetches its share of the next vector's columns.
            ${target.prefetch_tile(f"w + {lanes} * (depth + k)", lanes**2 * weight_type.itemsize)}
% endif
            const ${vector} x =
                ${load_factor(target, input_type, lanes, "input + (row * depth + k)")};
            ## Columns past the end repeat the first, and their sums are never stored.
% for i in range(lanes):
<% at = f"w + (({i} < left ? {i} * depth : 0) + k)" %>\
            sum0_${i} += x * ${load_factor(target, weight_type, lanes, at)};
% endfor
        }
% for n in range(rounds):
  % for i in range(lanes >> n + 1):
<% a, b = f"sum{n}_{2 * i}", f"sum{n}_{2 * i + 1}" %>\
        const ${vector} sum${n + 1}_${i} =
            (${vector})(${a}.even, ${b}.even) + (${vector})(${a}.odd, ${b}.odd);
  % endfor
% endfor
        ${finish.store(epilogue, lanes, f"sum{rounds}_0", "row", "column", "left")}
    }
}
</%def>
