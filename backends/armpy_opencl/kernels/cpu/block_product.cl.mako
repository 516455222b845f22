## Multiplies several rows by a block-quantised matrix on a processor, and applies an epilogue.
##
## Template parameters
##   packing       the PackedBlocks of codegen/packed_blocks.py, which describes the matrix's buffers
##   rounds        whether the rows come rounded to 8 bits, as `records`
##   tile_panels   the width of a tile of weights
##   tile_depth    its depth, if it holds floats. With `rounds` it holds a run of bytes.
##   most_rows     the most that `chunk_rows` can be, which is even
##   epilogue      see epilogue.cl.mako
## Buffers, besides the matrix's and the epilogue's
##   input         [row][block][run][activation]
##   records       if `rounds`, the result of round_rows.cl.mako
## Scalars, besides the epilogue's
##   rows, chunk_rows             the rows in all, and in one task
##   panels, spans, span_panels   the panels in all, and how they are cut among tasks
##   blocks, block_runs           the blocks in a row, and the runs in a block
##
## Here the weights stay in registers, and the sums pass by them. A tile of weights is unpacked
## once and then meets every row of the chunk, so no number of rows leaves a partial tile:
##
##                        [ w0_0 ][ w1_0 ][ w2_0 ]     tile_panels = 3
##                        [ w0_1 ][ w1_1 ][ w2_1 ]     tile_depth = 2
##     x[0][k], x[0][k+1] [ sums ][ sums ][ sums ]  |
##     x[1][k], x[1][k+1] [ sums ][ sums ][ sums ]  v  a loop over the rows
<%namespace name="finish" file="epilogue.cl.mako"/>
<%namespace name="rounding" file="round_rows.cl.mako"/>

<%def name="helpers()">
${epilogue.code.definition(target, prefix + "finish", packing.lanes)}
</%def>

## Fetches a share of the next tile's codes, as large as what one step reads of this tile's.
<%def name="prefetch(words)">\
% if target.has_prefetch:
<% step_bytes = 4 * words * packing.lanes * tile_panels %>\
  % for offset in range(0, step_bytes, 64):
            ${target.prefetch_weights(f"next_tile + {offset}")}
  % endfor
            next_tile += ${step_bytes};
% endif
</%def>

<%def name="add_rounded_block()">
<% tile = range(tile_panels) %>\
        #pragma nounroll
        for (int run = 0; run < block_runs; run++) {
            ${prefetch(packing.run_words)}
% for p in tile:
            ${rounding.unpack_run(packing, f"codes{p}_", f"words{p} + word")}
% endfor
            __global const int *record = run_records;
            ## Two rows at once keep the multipliers busy. An odd last one pairs with garbage.
            #pragma nounroll
            for (index_t m = 0; m < height; m += 2, record += ${2 * packing.record_words}) {
                ${rounding.add_records(packing, [[f"sums[m + {i}][{p}]" for p in tile] for i in (0, 1)])}
            }
            word += ${packing.run_words * packing.lanes};
            run_records += (index_t)rows * ${packing.record_words};
        }
</%def>

## A step takes whole words and whole tiles, so it has several of the smaller.
<%def name="add_float_block()">
<%
lanes, vector, tile = packing.lanes, f"float{packing.lanes}", range(tile_panels)
step = max(tile_depth, packing.word_codes)
step_words = step // packing.word_codes
%>\
        #pragma nounroll
        for (int left = block_runs * ${packing.run // step}; left; left--) {
            ${prefetch(step_words)}
% for first in range(0, step, tile_depth):
            {
  % for p in tile:
    % for k in range(first, first + tile_depth):
<% packed = packing.load_words(target, lanes, f"words{p} + word + {k // packing.word_codes * lanes}") %>\
                const ${vector} w${p}_${k} =
                    scale${p} * ${packing.steps(target, lanes, packed, k % packing.word_codes, f"zero_point{p}")};
    % endfor
  % endfor
                __global const float *x = chunk_input;
                #pragma nounroll
                for (index_t m = 0; m < height; m++, x += depth) {
                    ${vector} ${", ".join(f"sum{p} = sums[m][{p}]" for p in tile)};
  % for k in range(first, first + tile_depth):
                    ${" ".join(f"sum{p} += x[{k}] * w{p}_{k};" for p in tile)}
  % endfor
                    ${" ".join(f"sums[m][{p}] = sum{p};" for p in tile)}
                }
            }
% endfor
            word += ${step_words * lanes};
            chunk_input += ${step};
        }
</%def>

<%def name="body()">
<% lanes, vector, tile = packing.lanes, f"float{packing.lanes}", range(tile_panels) %>\
const int first_row = task / spans * chunk_rows, height = min(chunk_rows, rows - first_row);
const int first_panel = task % spans * span_panels;
const int end_panel = min(first_panel + span_panels, panels);
const index_t depth = (index_t)blocks * block_runs * ${packing.run};
const index_t panel_words = depth / ${packing.word_codes} * ${lanes};
${vector} sums[${most_rows}][${tile_panels}];

for (int panel = first_panel; panel < end_panel; panel += ${tile_panels}) {
    for (int m = 0; m < height + height % 2; m++)
        ${" = ".join(f"sums[m][{p}]" for p in tile)} = 0;
    ## A tile that reaches past the last panel repeats it.
% for p in tile:
    const index_t panel${p} = min(panel + ${p}, panels - 1);
    __global const uint *words${p} = codes + panel${p} * panel_words;
% endfor
% if target.has_prefetch:
    size_t next_tile = (size_t)(words0 + ${tile_panels} * panel_words);
% endif
% if rounds:
    __global const int *run_records = records + (index_t)first_row * ${packing.record_words};
% else:
    __global const float *chunk_input = input + first_row * depth;
% endif
    index_t word = 0;
    #pragma nounroll
    for (int block = 0; block < blocks; block++) {
% for p in tile:
        const index_t at${p} = (panel${p} * blocks + block) * ${lanes};
        ${target.prefetch_weights(f"scales + at{p} + blocks * {tile_panels * lanes}")}
        const ${vector} scale${p} = ${packing.load_scales(target, lanes, f"at{p}")};
        const ${vector} zero_point${p} = ${packing.load_zero_points(target, lanes, f"at{p}")};
% endfor
        ${add_rounded_block() if rounds else add_float_block()}
    }

    #pragma nounroll
    for (int p = 0; p < min(${tile_panels}, panels - panel); p++) {
        const int column = (panel + p) * ${lanes};
        ${finish.load_shared(epilogue, lanes, "column")}
        #pragma nounroll
        for (int m = 0; m < height; m++)
            ${finish.store(epilogue, lanes, "sums[m][p]", "first_row + m", "column", "filters - column")}
    }
}
</%def>
