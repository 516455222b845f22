## Multiplies a few rows by a packed block-quantised matrix, and applies an epilogue. A team computes
## four units of `tile_rows` rows, and its members share out the words of those units.
##
## Template parameters, besides those of block_vectors.cl.mako
##   tile_rows    the rows for which a work-item unpacks each word once
##   epilogue     see epilogue.cl.mako
## Buffers, besides the matrix's and the epilogue's
##   input        [row][depth]
## Scalars, besides theirs and `team`
##   rows         the rows of the input
##   row_blocks   how many tiles cover them
##
## Neighbouring work-items are in neighbouring teams, so together they read a stretch of memory with
## no gaps. Here the teams A to D have two members each, and a panel has 16 units:
##
##                 units
##     word 0   A0 B0 C0 D0
##     word 1   A1 B1 C1 D1
##     word 2   A0 B0 C0 D0
<%namespace name="finish" file="epilogue.cl.mako"/>
<%namespace name="matrix" file="block_vectors.cl.mako"/>
<%namespace name="teams" file="teams.cl.mako"/>
<%!
from armpy import DataType
from armpy_opencl.codegen.aligned_access import load_aligned
%>

<%def name="helpers()">
${epilogue.code.definition(target, prefix + "finish", 4)}
</%def>

<%def name="body()">
<%
word_codes = packing.word_codes
# For one row it is cheaper to scale the sum of a word's products than each of its weights.
scales_sum = tile_rows == 1
%>\
    __local float4 shared[${group}];
    const int teams = ${group} / team, spacing = teams, member = lane / teams;
    ## Groups that read the same weights run side by side, so that they find them in the cache.
    const int vector = task / row_blocks * teams + lane % teams;
    const int first_row = task % row_blocks * ${tile_rows};
${matrix.locate("vector")}\
% for m in range(tile_rows):
    const int line${m} = min(first_row + ${m}, rows - 1) * words * ${word_codes};
    float4 sums${m} = 0;
% endfor
    for (int word = member; word < words; word += team) {
${matrix.fetch(0, "word")}\
% if scales_sum:
        float4 unscaled = 0;
% endif
% for first in range(0, word_codes, 4):
  % for at in range(first, first + 4):
        const float4 w${at} =
            ${packing.steps(target, 4, "codes0", at, "zero_point0")}${"" if scales_sum else " * scale0"};
  % endfor
  % for m in range(tile_rows):
        const float4 x${m}_${first} =
            ${load_aligned(DataType.FLOAT32, 4, f"input + (line{m} + word * {word_codes} + {first})")};
    % for i in range(4):
        ${"unscaled" if scales_sum else f"sums{m}"} += x${m}_${first}.s${i} * w${first + i};
    % endfor
  % endfor
% endfor
% if scales_sum:
        sums0 += unscaled * scale0;
% endif
    }
% for m in range(tile_rows):
${teams.combine(f"sums{m}", lambda a, b: f"{a} + {b}")}\
% endfor
    const int column = 4 * vector, count = filters - column;
    if (member == 0 && count > 0) {
        ${finish.load_shared(epilogue, 4, "column")}
% for m in range(tile_rows):
        if (first_row + ${m} < rows)
            ${finish.store(epilogue, 4, f"sums{m}", f"(first_row + {m})", "column", "count")}
% endfor
    }
    ## PoCL needs this closing barrier, as gpu_product.cl.mako explains.
    barrier(CLK_LOCAL_MEM_FENCE);
</%def>
