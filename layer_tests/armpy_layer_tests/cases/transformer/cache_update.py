"""CacheUpdate."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import InputError
from armpy.layers import CacheUpdateDescriptor
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import QUINT8, TypeLike, literal, random
from armpy_layer_tests.scenarios import invalid

_HEADS = 3


def updated(layer: CacheUpdateDescriptor, past: Array, rows: Array, starts: Array) -> Array:
    rows = rows if layer.rows_layout == "heads_first" else rows.transpose(0, 2, 1, 3)
    batch, heads, held, size = past.shape
    capacity = held if layer.capacity is None else layer.capacity
    cache = np.zeros((batch, heads, capacity, size), past.dtype)
    cache[:, :, :held] = past
    for sequence, start in enumerate(map(int, starts)):
        if not layer.keeps_later_rows:
            cache[sequence, :, start:] = 0
        for step in range(rows.shape[2]):
            cache[sequence, :, (start + step) % capacity] = rows[sequence, :, step]
    return cache


def cache_case(
    scenario: str,
    held: int,
    added: int,
    starts: list[int],
    size: int = 19,
    kind: TypeLike = "float32",
    start_type: str = "int32",
    **fields: Any,
) -> LayerCase:
    layer, batch = CacheUpdateDescriptor(**fields), len(starts)
    middle = (_HEADS, added) if layer.rows_layout == "heads_first" else (added, _HEADS)
    inputs = [
        random((batch, _HEADS, held, size), kind),
        random((batch, *middle, size), kind),
        literal(starts, start_type),
    ]
    return LayerCase(scenario, layer, inputs, partial(updated, layer), exact=True)


def cases() -> Iterator[LayerCase]:
    yield from _updates()
    yield from _refusals()


def _updates() -> Iterator[LayerCase]:
    for layout in ("heads_first", "positions_first"):
        case = partial(cache_case, rows_layout=layout)
        yield case(f"first-prompt-{layout}", 0, 5, [0, 0], capacity=5)
        yield case(f"one-more-{layout}", 5, 1, [5], size=64, capacity=6)
        yield case(f"ragged-{layout}", 7, 2, [7, 0, 3], capacity=9)
        yield case(f"unused-room-{layout}", 12, 3, [4, 9])
        yield case(f"later-rows-{layout}", 7, 2, [1, 7, 4], capacity=11, keeps_later_rows=True)
    yield cache_case("long", 300, 70, [300, 129], size=64, capacity=371)
    yield cache_case("no-new-rows", 4, 0, [4, 2])
    yield cache_case("single-elements", 4, 2, [2, 1], size=1)
    ring = partial(cache_case, keeps_later_rows=True, circular=True)
    yield ring("ring", 5, 3, [0, 2, 3, 4, 5, 13, -1])
    yield ring("whole-ring", 5, 5, [2, 2**40 + 1], start_type="int64")
    for kind in ("float16", "int8", QUINT8):
        yield cache_case("ragged", 5, 2, [5, 1], kind=kind, capacity=8)
    past, rows = literal([[[[1], [np.nan], [np.inf]]]], "float32"), literal([[[[7]]]], "float32")
    inputs = [past, rows, literal([1], "int32")]
    expected = [[[[1], [7], [0], [0]]]]
    yield LayerCase("garbage-is-dropped", CacheUpdateDescriptor(4), inputs, expected, exact=True)


def _refusals() -> Iterator[LayerCase]:
    layer, past, rows = CacheUpdateDescriptor, random((2, 3, 4, 5)), random((2, 3, 2, 5))
    for name, start, capacity, kind in (
        ("negative", -1, 9, "int32"),
        ("leaves-a-gap", 5, 9, "int32"),
        ("leaves-no-room", 4, 5, "int32"),
        ("far", 2**32, 9, "int64"),
    ):
        refusal = Refusal("out of range", InputError, shape=(2, 3, capacity, 5))
        inputs = [past, rows, literal([0, start], kind)]
        yield LayerCase(f"start-{name}", layer(capacity), inputs, refusal)
    starts = random((2,), "int32")
    yield invalid("have rank 4", layer(), (2, 4, 5), rows, starts)
    yield invalid("share their type", layer(), past, random((2, 3, 2, 5), "float16"), starts)
    yield invalid("do not fit the cache", layer(rows_layout="positions_first"), past, rows, starts)
    yield invalid("an integer start", layer(), past, rows, (2,))
    yield invalid("capacity of 3 is too small", layer(3), past, rows, starts)
    yield invalid("capacity of 4 is too small", layer(), past, (2, 3, 5, 5), starts)
    yield invalid("keeps its later rows", partial(layer, circular=True), past, rows, starts)
