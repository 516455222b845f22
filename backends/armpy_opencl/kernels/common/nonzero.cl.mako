## Lists the positions of the true elements. It is launched twice, with a task for each part of the
## input: first to count, and then to write each part's positions after those of the parts before.
##
## Buffers
##   source              [size] Booleans
##   tallies             [parts], the number of true elements in each part
##   positions, count    the results: [size], with zeros after the last position, and their number
## Scalars
##   size
##   parts, part_length  how the input is cut
##   counts              1 in the first launch, and 0 in the second
##
##     source      0 1 1 | 0 0 0 | 1 0 1
##     tallies       2   |   0   |   2
##     positions   1 2 6   8 0 0   0 0 0
<%def name="body()">
const int first = task * part_length, end = first + min(part_length, size - first);
if (counts) {
    int tally = 0;
    for (int at = first; at < end; at++)
        tally += source[at] != 0;
    tallies[task] = tally;
    return;
}
int place = 0, total = 0;
for (int part = 0; part < parts; part++) {
    place += part < task ? tallies[part] : 0;
    total += tallies[part];
}
## A false element's position is overwritten by the next one, which spares a branch.
for (int at = first, full = place + tallies[task]; place < full; at++) {
    positions[place] = at;
    place += source[at] != 0;
}
for (int at = max(first, total); at < end; at++)
    positions[at] = 0;
if (task == 0)
    *count = total;
</%def>
