"""Decides between two contestants by times taken in turn, so that drift affects both alike."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Iterator

#: Takes one sample, in seconds.
Sampler = Callable[[], float]

_ROUNDS, _ALLOWED_LOSSES = 11, 2
#: A challenger wins a round with at most this share of the holder's time.
_MARGIN = 0.95


def rounds(first: Sampler, second: Sampler) -> Iterator[tuple[float, float]]:
    """Pairs of times. The two take turns to go first."""
    while True:
        yield first(), second()
        ahead = second()
        yield first(), ahead


def clear_speedup(holder: Sampler, challenger: Sampler) -> float | None:
    """The challenger's speedup, if it is faster by the margin in nearly every round."""
    speedups, losses = [], 0
    for held, challenged in itertools.islice(rounds(holder, challenger), _ROUNDS):
        speedups.append(held / challenged)
        losses += challenged > held * _MARGIN
        if losses > _ALLOWED_LOSSES:
            return None
    return statistics.median(speedups)
