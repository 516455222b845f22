"""Finds the tuned shape that stands for a product with free sizes.

One plan serves every size, so its kernel is chosen once, whichever request happens to come first.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from armpy import Network
from armpy.sizes import holds_sizes, substituted
from armpy_opencl.schedule.choices import anchor_of, problem_key, split_product

#: A whole number that is not part of a word such as "float32".
_NUMBER = re.compile(r"\b\d+\b")


def nearest_keys(network: Network, tuned: Iterable[str]) -> dict[str, str]:
    """For each product with free sizes, by its key: the closest key that differs only in those."""
    by_form = defaultdict(list)
    for key in tuned:
        by_form[_NUMBER.sub("", key)].append(key)
    found = {}
    for layer in network.layers:
        if not split_product(layer.descriptor):
            continue
        product = anchor_of(layer.descriptor), [each.info for each in layer.inputs[:2]]
        if not holds_sizes(product):
            continue
        key = problem_key(*product)
        # The numbers that stand for free sizes are those that change when these do.
        changed = problem_key(*substituted(product, lambda size: size.example + 1))
        distances = {
            other: _distance(_numbers(key), _numbers(changed), _numbers(other))
            for other in by_form[_NUMBER.sub("", key)]
        }
        if min(distances.values(), default=math.inf) < math.inf:
            found[key] = min(distances, key=distances.__getitem__)
    return found


def _numbers(key: str) -> list[float]:
    return list(map(float, _NUMBER.findall(key)))


def _distance(own: list[float], changed: list[float], other: list[float]) -> float:
    """How far the free sizes differ, as the logarithm of a ratio. Infinite if a fixed one does."""
    return sum(
        math.inf if a == a_changed else abs(math.log1p(a) - math.log1p(b))
        for a, a_changed, b in zip(own, changed, other, strict=True)
        if a != b
    )
