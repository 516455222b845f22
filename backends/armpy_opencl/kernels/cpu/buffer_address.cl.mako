## Tells the host where a buffer lies.
<%def name="body()">
    addresses[slot] = (ulong)memory;
</%def>
