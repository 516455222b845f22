## Included in a body whose task is a chunk of groups of rows by a span of blocks of filters. It
## declares `first_group`, `end_group`, `first_block` and `end_block`.
##
## Scalars
##   row_groups, chunks   the groups of rows, and the chunks that share them
##   blocks, spans        the blocks of filters, and the spans that share them
##   spans_first          whether neighbouring tasks differ in their span, or in their chunk
##
## Chunks differ by one group at most, and the longer ones are spread evenly. So do spans:
##
##                 first_block
##              +---+-------+---+-------+
##              | 0 |   1   | 2 |   3   |      spans_first = 1
##  first_group +---+-------+---+-------+
##              | 4 |   5   | 6 |   7   |
##    end_group +---+-------+---+-------+
const uint faster = spans_first ? spans : chunks, slower = spans_first ? chunks : spans;
const uint minor = (uint)task % faster, major = (uint)task / faster % slower;
const index_t chunk = spans_first ? major : minor, span = spans_first ? minor : major;
const int first_group = chunk * row_groups / chunks, end_group = (chunk + 1) * row_groups / chunks;
const int first_block = span * blocks / spans, end_block = (span + 1) * blocks / spans;
