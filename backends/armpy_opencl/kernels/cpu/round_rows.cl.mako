## Rounds rows of activations to 8 bits, block by block, for a product with block-quantised weights.
##
## Template parameters
##   packing      the PackedBlocks of codegen/packed_blocks.py
## Buffers
##   input        [row][block][run][activation]
##   records      [block][run][row][word of a record]
## Scalars
##   rows, chunk_rows     the rows in all, and in one task
##   blocks, block_runs   the blocks in a row, and the runs in a block
##
## Each run becomes a record of 32-bit words:
##
##     [ bytes ][ bytes ] ... [ bytes ][ step ][ correction ]
##
## The signed bytes are in the order in which the product unpacks its codes. An activation is its
## byte times the float `step`. The product multiplies the bytes by plain codes, and the correction
## takes out the zero point. It is minus the bytes' sum: as a float, which the product multiplies by
## each zero point, or as an integer and already multiplied, if all have the same.
<%!
from armpy import DataType
from armpy.layers.products.block_quantized import SMALLEST_PEAK
from armpy_opencl.codegen.vectors import cast, load, reinterpret, store
%>

## Declares `name`: the 16 ints of `name16`, combined in pairs until one is left.
<%def name="fold_lanes(name, combine)">\
% for width in (8, 4, 2, 1):
<% size = width if width > 1 else "" %>\
        const int${size} ${name}${size} = ${combine(f"{name}{2 * width}.lo", f"{name}{2 * width}.hi")};
% endfor
</%def>

## Rounds the row at `x`, moving that pointer and `record`, which steps by `record_step` words.
<%def name="round_row(packing, record_step)">
<%
pieces = range(packing.run // 16)
piece = lambda run, i: load(target, DataType.FLOAT32, 16, f"({run} + {16 * i})")
larger = lambda a, b: f"{a} > {b} ? {a} : {b}"
%>\
    for (int block = 0; block < blocks; block++) {
        ## Magnitudes are compared as integers, among which a NaN is the largest.
        int16 peak16 = 0;
        #pragma nounroll
        for (int run = 0; run < block_runs; run++) {
% for i in pieces:
            const int16 magnitude${i} =
                ${reinterpret(target, "int", 16, piece(f"x + run * {packing.run}", i))} & 0x7fffffff;
            peak16 = ${larger("peak16", f"magnitude{i}")};
% endfor
        }
        ${fold_lanes("peak", larger)}
        const float largest = peak < as_int(INFINITY) ? as_float(peak) : NAN;
        const float step = largest / 127.0f;
        const float factor = largest < ${SMALLEST_PEAK.hex()}f ? 0.0f : 127.0f / largest;
        #pragma nounroll
        for (int run = 0; run < block_runs; run++, x += ${packing.run}, record += ${record_step}) {
            int16 total16 = 0;
% for i in pieces:
            ## Adding 1.5 * 2 ** 23 rounds to even, and leaves the integer in the lowest byte.
            const float16 scaled${i} = ${piece("x", i)} * factor;
            const int16 whole${i} = ${reinterpret(target, "int", 16, f"scaled{i} + 0x1.8p23f")} << 24 >> 24;
            const char16 bytes${i} = ${cast(target, "char", 16, f"whole{i}")}.${packing.byte_order()};
            ${store(target, DataType.INT32, 4, f"record + {4 * i}", reinterpret(target, "int", 4, f"bytes{i}"))};
            total16 += whole${i};
% endfor
            ${fold_lanes("total", lambda a, b: f"{a} + {b}")}
            record[${packing.record_words - 2}] = as_int(step);
% if packing.zero_type:
            record[${packing.record_words - 1}] = as_int((float)-total);
% else:
            record[${packing.record_words - 1}] = -total * ${packing.middle_code};
% endif
        }
    }
</%def>

## Loads the run of codes at `words`, as the vectors `<name>0`, `<name>1`, ... of unsigned bytes.
<%def name="unpack_run(packing, name, words)">\
<% lanes, in_word = packing.lanes, 8 // packing.bits %>\
% for word in range(packing.run_words):
            const uint${lanes} ${name}packed${word} = ${packing.load_words(target, lanes, f"{words} + {word * lanes}")};
  % for i, codes in enumerate(packing.code_bytes(f"{name}packed{word}")):
            const uint${lanes} ${name}${word * in_word + i} = ${codes};
  % endfor
% endfor
</%def>

## Multiplies the records from `record` on by the unpacked codes of some panels, and adds to `sums`,
## which names a variable for each row and panel. For each panel there are the codes
## `codes<panel>_<i>`, `scale<panel>` and `zero_point<panel>`.
<%def name="add_records(packing, sums)">\
<%
lanes, size = packing.lanes, packing.record_words
tile = [(m, p) for m, row in enumerate(sums) for p in range(len(row))]
terms = {
    f"whole{m}_{p}": [
        (f"codes{p}_{i}", f"(int{lanes})(record[{m * size + i}])") for i in range(packing.run // 4)
    ]
    for m, p in tile
}
%>\
% for m in range(len(sums)):
            const float step${m} = as_float(record[${(m + 1) * size - 2}]);
            const int correction${m} = record[${(m + 1) * size - 1}];
% endfor
% for m, p in tile:
            int${lanes} whole${m}_${p} = (int${lanes})(${0 if packing.zero_type else f"correction{m}"});
% endfor
            ${target.add_byte_products(terms, packing.bits)}
% for m, p in tile:
            float${lanes} steps${m}_${p} = ${cast(target, "float", lanes, f"whole{m}_{p}")};
  % if packing.zero_type:
            steps${m}_${p} += zero_point${p} * as_float(correction${m});
  % endif
            ${sums[m][p]} += steps${m}_${p} * (scale${p} * step${m});
% endfor
</%def>

<%def name="body()">
const int end_row = min((task + 1) * chunk_rows, rows);
for (int row = task * chunk_rows; row < end_row; row++) {
    __global const float *x = input + (index_t)row * blocks * block_runs * ${packing.run};
    __global int *record = records + (index_t)row * ${packing.record_words};
    ${round_row(packing, f"(index_t)rows * {packing.record_words}")}
}
</%def>
