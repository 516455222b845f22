## Multiplies each row by the matrix of the expert that was picked for it. The matrices are read as
## the model stores them, a vector along the depth at a time. A pick out of range is a fault.
##
## Template parameters
##   bits              the width of a code, or None if the weights are floats
##   width             the codes' bytes, or the floats, in a vector; it divides a block
##   units             how many neighbouring units share each load of `x`
##   types             the element types of the weights, and of any scales and zero points
## Buffers
##   x                 [rows / shared_rows][depth]
##   picks             [rows]
##   weights           [experts][columns][blocks][block_length], in bytes or floats
##   scales, zeros     [experts][columns][blocks]
##   result            [rows][columns], which is the matrix that the tiles cover
## Scalars, besides those of matrix_tile.cl.mako
##   experts, depth, blocks, block_length
##   shared_rows       how many consecutive rows have the same `x`
##
## A byte holds neighbouring codes, so each field of a vector of bytes meets a comb of `x`:
##
##     x          0  1  2  3  4  5  6  7
##     low bits   0     2     4     6
##     high bits     1     3     5     7
<%!
from armpy import DataType
from armpy_opencl.codegen.multiply_add import load_factor
from armpy_opencl.codegen.types import storage_type, value_type, vector_of
from armpy_opencl.codegen.vectors import cast, load

FLOAT = DataType.FLOAT32


def lane_sum(name, width):
    return " + ".join(f"{name}.s{lane:x}" for lane in range(width)) if width > 1 else name


def comb(names, width, fields, field):
    """Every `fields`-th of the floats in these vectors, from the one at `field`."""
    if fields == 1 or width == 1:
        return names[field]
    places = (divmod(lane * fields + field, width) for lane in range(width))
    return f"(float{width})({', '.join(f'{names[at]}.s{lane:x}' for at, lane in places)})"
%>

<%def name="body()">
<%
vector, fields = value_type(FLOAT, width), 8 // bits if bits else 1
factor = lambda buffer, at, unit: load(target, types[at], 1, f"{buffer} + line{unit} + block")
load_weights = load_factor if width > 1 and not bits else load
stored_at = lambda unit: load_weights(target, types[0], width, f"stored{unit} + at")
%>
<%include file="matrix_tile.cl.mako"/>
for (int row = first_row; row < end_row; row++) {
    int expert = picks[row] < 0 ? picks[row] + experts : picks[row];
    if (expert < 0 || expert >= experts) {
        *fault = 1;
        expert = 0;
    }
    const int end_column = first_column + column_count;
    for (int column = first_column; column < end_column; column += ${units}) {
        ## Units past the last one repeat it, and are not stored.
        % for unit in range(units):
        const index_t line${unit} =
            ((index_t)expert * columns + min(column + ${unit}, end_column - 1)) * blocks;
        __global const ${storage_type(types[0])} *stored${unit} =
            weights + line${unit} * block_length;
        ${vector} sums${unit} = 0.0f;
        % endfor
        __global const float *next_x = x + (index_t)(row / shared_rows) * depth;

        for (int block = 0, at = 0; block < blocks; block++) {
            % for unit in range(units if bits else 0):
            const float scale${unit} = ${factor("scales", 1, unit)};
            const float zero${unit} =
                ${factor("zeros", 2, unit) if len(types) > 2 else f"{1 << bits - 1}.0f"};
            % endfor
            for (; at < (block + 1) * block_length; at += ${width}, next_x += ${width * fields}) {
                % for field in range(fields):
                const ${vector} x${field} =
                    ${load(target, FLOAT, width, f"next_x + {field * width}")};
                % endfor
                % for field in range(fields):
                const ${vector} comb${field} =
                    ${comb([f"x{each}" for each in range(fields)], width, fields, field)};
                % endfor
                % for unit in range(units):
                % if bits:
                const ${vector_of("int", width)} bytes${unit} =
                    ${cast(target, "int", width, stored_at(unit))};
                sums${unit} += scale${unit} * (
                    % for field in range(fields):
                    <% codes = f"(bytes{unit} >> {field * bits}) & {2**bits - 1}" %>
                    + comb${field} * (${cast(target, "float", width, codes)} - zero${unit})
                    % endfor
                );
                % else:
                sums${unit} += comb0 * ${stored_at(unit)};
                % endif
                % endfor
            }
        }

        % for unit in range(units):
        if (column + ${unit} < end_column)
            result[(index_t)row * columns + column + ${unit}] = ${lane_sum(f"sums{unit}", width)};
        % endfor
    }
}
</%def>
