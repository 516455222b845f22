"""Functions of quantised values as tables, which the host fills so that no device rounds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from armpy.expressions import Symbol, evaluate, trace, typed
from armpy.layers.quantized.scales import centred, rounded, saturated, scale_of
from armpy.network import Tensor
from armpy.tensor import Array, TensorInfo

#: How many of a float32's leading fraction bits index a table, such as one of logarithms.
LOG_PLACES = 16


def table_entries(table: Array, indices: Tensor) -> Tensor:
    """Add the table to the network as a constant, and gather these entries from it."""
    return indices.network.to_tensor(table).take(indices)


def by_lookup(function: Callable[..., Symbol], inputs: Sequence[Tensor]) -> Tensor:
    """Apply `function` to stored values, through a table of its result for every possible input.

    There is one input of up to 16 bits, or there are two of 8 bits.
    """
    types = tuple(x.dtype for x in inputs)
    # Negative values come last, where Gather looks for a negative index.
    values = [np.arange(256**dtype.itemsize).astype(dtype.numpy) for dtype in types]
    table = evaluate(typed(trace(function, len(inputs)), types), np.meshgrid(*values)).ravel()
    if len(inputs) == 1:
        return table_entries(table, inputs[0].stored())
    pairs = inputs[0].map(
        lambda a, b: a.bitcast("uint8").cast("int32") + (b.bitcast("uint8").cast("int32") << 8),
        inputs[1],
    )
    return table_entries(table, pairs)


def by_lookup_of_real_values(
    formula: Callable[..., Symbol], inputs: Sequence[Tensor], output: TensorInfo
) -> Tensor:
    """`by_lookup` for a formula of the real values."""

    def on_stored(*stored: Symbol) -> Symbol:
        reals = (
            centred(value, x.info).cast("float32") * scale_of(x.info)
            for value, x in zip(stored, inputs, strict=True)
        )
        return saturated(rounded(formula(*reals) / scale_of(output)), output)

    return by_lookup(on_stored, inputs).labelled(output.quantization)


def of_binary_parts(function: Callable[[Array], Array], x: Tensor) -> tuple[Tensor, Tensor]:
    """Write each float32 as `±2**e * m`, and look up `function(±2**e)` and `function(m)`.

    The caller adds the two for a logarithm, and multiplies them for a power. Only the first
    `LOG_PLACES` fraction bits of `m` are read.
    """
    bits, entries = x.bitcast("int32"), 2**LOG_PLACES
    powers = (np.arange(512, dtype=np.uint32) << 23).view(np.float32).astype(np.float64)
    with np.errstate(all="ignore"):
        coarse = function(powers).astype(np.float32)
        fine = function(1 + (np.arange(entries) + 0.5) / entries).astype(np.float32)
    exponent, fraction = bits >> 23, (bits >> (23 - LOG_PLACES)) & (entries - 1)
    return table_entries(coarse, exponent), table_entries(fine, fraction)
