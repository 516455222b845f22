## Multiplies a single row by a block-quantised matrix on a processor, and applies an epilogue.
## Each weight is used once, so the time is that of reading them from memory.
##
## Template parameters
##   packing         the PackedBlocks of codegen/packed_blocks.py, which describes the matrix's buffers
##   rounds          whether the row is rounded to 8 bits. Each task then rounds it by itself, while
##                   its first weights arrive, which is quicker than a launch for that.
##   private_depth   the longest row that may be rounded
##   epilogue        see epilogue.cl.mako
## Buffers, besides the matrix's and the epilogue's
##   input           [block][run][activation]
## Scalars, besides the epilogue's
##   panels, span_panels   the panels in all, and in one task
##   blocks, block_runs    the blocks in a row, and the runs in a block
##
## A task reads its panels in one straight run. Each lane sums the products of one unit:
##
##                  panel 0      panel 1
##     x[0..7]     [ word 0 ]   [ word 0 ]
##     x[8..15]    [ word 1 ]   [ word 1 ]
##                     ...          ...
##                 [  sums  ]   [  sums  ]
<%namespace name="finish" file="epilogue.cl.mako"/>
<%namespace name="rounding" file="round_rows.cl.mako"/>
<%!
#: How far ahead the codes are prefetched. A core needs this much under way to keep memory busy.
AHEAD_BYTES = 8192
#: Floats are summed in so many parts, so that no multiply-add waits for the one before.
PARTS = 4
%>

<%def name="helpers()">
${epilogue.code.definition(target, prefix + "finish", packing.lanes)}
</%def>

<%def name="add_floats()">\
<% lanes, vector = packing.lanes, f"float{packing.lanes}" %>\
            ${vector} ${", ".join(f"part{i} = 0" for i in range(PARTS))};
% for k in range(packing.run):
<% word, position = divmod(k, packing.word_codes) %>\
  % if not position:
            const uint${lanes} packed${word} = ${packing.load_words(target, lanes, f"words + {word * lanes}")};
  % endif
            part${k % PARTS} += x[${k}] * ${packing.steps(target, lanes, f"packed{word}", position, "zero_point0")};
% endfor
            sums += (${" + ".join(f"part{i}" for i in range(PARTS))}) * scale0;
            x += ${packing.run};
</%def>

<%def name="body()">
<%
lanes, vector = packing.lanes, f"float{packing.lanes}"
run_size = packing.run_words * lanes
runs_ahead = AHEAD_BYTES // (4 * run_size)
per_block = {"scales": packing.scale_type} | ({"zero_points": packing.zero_type} if packing.zero_type else {})
%>\
const int first_panel = task * span_panels, end_panel = min(first_panel + span_panels, panels);
index_t at = (index_t)first_panel * blocks * ${lanes};
__global const uint *words = codes + at * block_runs * ${packing.run_words};
% if target.has_prefetch:
#pragma nounroll
for (int run = 0; run < ${runs_ahead}; run++) {
% for name, dtype in per_block.items():
    ${target.prefetch_tile(f"{name} + at + run * {lanes}", lanes * dtype.itemsize)}
% endfor
    ${target.prefetch_tile(f"words + run * {run_size}", 4 * run_size)}
}
% endif
% if rounds:
int records[${private_depth // packing.run * packing.record_words}];
{
    __global const float *x = input;
    int *record = records;
    ${rounding.round_row(packing, packing.record_words)}
}
% endif

for (int panel = first_panel; panel < end_panel; panel++) {
    ${"const int *record = records" if rounds else "__global const float *x = input"};
    ${vector} sums = 0;
    #pragma nounroll
    for (int block = 0; block < blocks; block++, at += ${lanes}) {
% for name, dtype in per_block.items():
        ${target.prefetch_tile(f"{name} + at + {runs_ahead * lanes}", lanes * dtype.itemsize)}
% endfor
        const ${vector} scale0 = ${packing.load_scales(target, lanes, "at")};
        const ${vector} zero_point0 = ${packing.load_zero_points(target, lanes, "at")};
        #pragma nounroll
        for (int run = 0; run < block_runs; run++, words += ${run_size}) {
            ${target.prefetch_tile(f"words + {runs_ahead * run_size}", 4 * run_size)}
% if rounds:
            ${rounding.unpack_run(packing, "codes0_", "words")}
            ${rounding.add_records(packing, [["sums"]])}
            record += ${packing.record_words};
% else:
            ${add_floats()}
% endif
        }
    }
    const int column = panel * ${lanes};
    ${finish.load_shared(epilogue, lanes, "column")}
    ${finish.store(epilogue, lanes, "sums", "0", "column", "filters - column")}
}
</%def>
