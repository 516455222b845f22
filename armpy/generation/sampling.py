"""Chooses the next token from its logits."""

from __future__ import annotations

import math
import numbers

import numpy as np

from armpy.errors import InputError, ModelError
from armpy.tensor import Array

_FLOAT32 = np.finfo(np.float32)


class Sampler:
    """Applies the temperature, then `top_k`, then `top_p`, and draws one of the tokens left.

    Among equal logits the lower token ranks first, so `top_k=1` gives the greedy choice.
    """

    def __init__(
        self, temperature: float, top_k: int | None, top_p: float | None, seed: int | None
    ) -> None:
        if not (_is_real(temperature) and 0 <= temperature < math.inf):
            raise InputError(f"the temperature is a finite number from 0 up, not {temperature!r}")
        if top_p is not None and not (_is_real(top_p) and 0 < top_p <= 1):
            raise InputError(f"top_p is above 0 and at most 1, not {top_p!r}")
        self._is_greedy = temperature == 0
        self._temperature = np.float32(np.clip(float(temperature), _FLOAT32.tiny, _FLOAT32.max))
        self._top_k = None if top_k is None else whole_number("top_k", top_k, least=1)
        self._top_p = 1.0 if top_p is None else float(top_p)
        self._random = np.random.default_rng(None if seed is None else whole_number("a seed", seed))

    def choose(self, logits: Array) -> int:
        best = int(logits.argmax())  # this is the first NaN, if there is one
        peak = logits[best]
        if np.isnan(peak):
            raise ModelError("the logits hold NaN: the model overflows, or its weights are damaged")
        if peak == -np.inf:
            raise InputError("no token can be chosen, because every logit is minus infinity")
        if self._is_greedy or peak == np.inf:
            return best

        tokens = None  # all of them
        if self._top_k is not None and self._top_k < logits.size:
            lowest = np.partition(logits, -self._top_k)[-self._top_k]
            tokens = _largest(logits, self._top_k, lowest)
            logits = logits[tokens]
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits - peak) / self._temperature)
        if self._top_p < 1:
            kept = _nucleus(weights, self._top_p)
            tokens, weights = kept if tokens is None else tokens[kept], weights[kept]
        totals = weights.cumsum(dtype=np.float64)
        drawn = totals.searchsorted(self._random.random() * totals[-1], side="right")
        return int(drawn if tokens is None else tokens[drawn])


def _nucleus(weights: Array, share: float) -> Array:
    """The positions of the fewest largest weights that make up this share of the total."""
    total = weights.sum(dtype=np.float64)
    # The weights below this bound add up to less than may be left out, so they need no sorting.
    candidates = np.flatnonzero(weights >= (1 - share) * total / weights.size)
    weights = weights[candidates]
    descending = np.sort(weights)[::-1]
    last = descending[:-1].cumsum(dtype=np.float64).searchsorted(share * total)
    return candidates[_largest(weights, int(last) + 1, descending[last])]


def _largest(values: Array, count: int, lowest: float) -> Array:
    """The positions of the `count` largest values, given the lowest of them."""
    above = np.flatnonzero(values > lowest)
    return np.concatenate([above, np.flatnonzero(values == lowest)[: count - above.size]])


def _is_real(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(subject: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{subject} is a whole number from {least} up, not {value!r}")
    return int(value)
