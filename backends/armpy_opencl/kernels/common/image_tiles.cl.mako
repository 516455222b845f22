## Opens the blocks that give an image kernel its `tile` and its first `channel`.
## If `spread`, as on a GPU, a task is one vector of one tile, and neighbouring tasks read
## neighbouring channels. Otherwise a task is a chunk of tiles with all their channels.

<%def name="each_tile()">\
% if spread:
{
        const int tile = task / channel_vectors;\
% else:
const int end_tile = min((task + 1) * chunk_tiles, tiles);
    for (int tile = task * chunk_tiles; tile < end_tile; tile++) {\
% endif
</%def>

<%def name="each_vector(channels)">\
% if spread:
{
            const int channel = task % channel_vectors * ${lanes};\
% else:
for (int channel = 0; channel < ${channels}; channel += ${lanes}) {\
% endif
</%def>

## Keeps a private array that the next loop indexes in a GPU's registers.
<%def name="unroll()">${"#pragma unroll" if spread else ""}</%def>
