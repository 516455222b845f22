"""The cache of keys and values that GroupQueryAttention takes and gives.

It has the shape (batch, heads, rows, size). Each sequence fills its first rows, and the rest is
unused room. It may hold integers, and may keep only the rows that a sliding window still needs.
"""

from __future__ import annotations

import attrs
import numpy as np

from armpy.errors import ModelError
from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import require
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.tensor import DataType


@attrs.frozen(eq=False)
class Step:
    """Where a step's tokens go. Each tensor has an int32 for each sequence.

    Attributes:
        starts: How many tokens came before. It is -1, which CacheUpdate reports, for bad lengths.
        ends: How many tokens there are afterwards, padding excluded.
        key_lengths: How many rows of the cache attention may read.
    """

    starts: Tensor
    ends: Tensor
    key_lengths: Tensor


def step_of(last_places: Tensor, counts: Tensor | None, length: int, total: int) -> Step:
    """The step of `length` tokens after which each sequence ends at its last place.

    `counts` says how many of them are no padding. Without it, only a first prompt may be padded.
    """
    for each in (last_places, counts):
        if each is not None and each.dtype is not DataType.INT32:
            raise ModelError(f"the sequences' lengths must be int32, not {each.info}")
    last = last_places.reshape(last_places.size)

    def start(place: Symbol, count: Symbol | None = None) -> Symbol:
        count = call("min", place + 1, length) if count is None else count
        is_valid = (place >= 0) & (place < total) & (count >= 0) & (count <= length)
        return call("where", is_valid, place + 1 - count, -1)

    ends = last + 1
    if counts is None:
        return Step(last.map(lambda place: start(place)), ends, ends)
    starts = last.map(start, counts.reshape(*last.shape))
    # The padding is cached too, where no real query of a causal layer sees it.
    return Step(starts, ends, starts + length)


def places_of(step: Step, length: int) -> Tensor:
    """The new tokens' positions, of shape (batch, length)."""
    return step.starts[:, None] + positions(step.starts.network, length)


def within_window(step: Step, capacity: int, window: int) -> tuple[Step, Tensor]:
    """The step counted in the rows of a cache that evicts, and the rows that are kept afterwards.

    Whenever such a cache overflows, it drops all the rows that have left the window at once.
    """
    dropped_at_once = capacity - window + 1

    def evicted(tokens: Symbol) -> Symbol:
        overflows = (call("max", tokens - capacity, 0) + dropped_at_once - 1) // dropped_at_once
        return overflows * dropped_at_once

    starts, ends, key_lengths = (
        each.map(lambda tokens, before: tokens - evicted(before), step.starts)
        for each in (step.starts, step.ends, step.key_lengths)
    )
    kept = step.starts[:, None].map(
        lambda before, after, last, row: call(
            "max", call("min", row + evicted(after) - evicted(before), last - 1), 0
        ),
        step.ends[:, None], ends[:, None], positions(starts.network, capacity),
    )  # fmt: skip
    return Step(starts, ends, key_lengths), kept


@attrs.frozen(eq=False)
class IntegerRows:
    """A cache's rows as multiples of a scale: int8, or pairs of 4 bits with 8 added to each.

    Attributes:
        scale: One value, or one for each element of each head.
    """

    scale: Tensor
    bits: int

    def _scales(self, heads: int, size: int) -> Tensor:
        fits = self.scale.size in (1, heads * size)
        require(fits, f"{self.scale.info} is no scale for {heads} heads of {size}")
        return self.scale.reshape(*((1, 1) if self.scale.size == 1 else (heads, size)))

    def encode(self, rows: Tensor) -> Tensor:
        """From real values of shape (batch, positions, heads, size)."""
        limit = 2 ** (self.bits - 1)
        codes = rows.decoded().map(
            lambda x, scale: call("clip", call("round", x / scale), -limit, limit - 1).cast("int8"),
            self._scales(*rows.shape[2:]),
        )
        if self.bits == 8:
            return codes
        require(rows.shape[3] % 2 == 0, f"the heads of {rows.info} do not fill whole bytes")
        return codes[..., ::2].map(
            lambda low, high: (low.cast("int32") + 8 + (high.cast("int32") + 8) * 16).cast("uint8"),
            codes[..., 1::2],
        )

    def decode(self, cache: Tensor, dtype: DataType) -> Tensor:
        """To real values of shape (batch, heads, rows, size)."""
        codes = cache
        if self.bits == 4:
            pairs = cache[..., None].map(
                lambda byte, shift: (byte.cast("int32") // shift) % 16 - 8,
                np.array([1, 16], np.int32),
            )
            codes = pairs.reshape(*cache.shape[:3], 2 * cache.shape[3])
        scales = self._scales(codes.shape[1], codes.shape[3])[:, None]
        return codes.map(lambda code, scale: (code.cast("float32") * scale).cast(dtype), scales)
