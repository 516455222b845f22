## Tells the host the address at which kernels see a buffer. It runs as one task, so it has no tile.
##
## Buffers
##   memory       the buffer in question, which is not read
##   addresses    where the answer goes
## Scalars
##   slot         the element of `addresses` to write
<%def name="body()">
    addresses[slot] = (ulong)memory;
</%def>
