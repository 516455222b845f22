"""Attention.

A backend may treat a few queries and many in different ways, so most scenarios have both. They
share a few head sizes and sets of inputs, since each may cost a backend a compile.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import attrs
import numpy as np

from armpy.layers import AttentionDescriptor
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QINT8, Operand, TypeLike, literal, random
from armpy_layer_tests.scenarios import invalid

_LOWEST = float(np.finfo(np.float32).min)


def cases() -> Iterator[LayerCase]:
    yield from _shapes()
    yield from _positions()
    yield from _masks()
    yield from _unused_room()
    yield from _undefined_rows()
    yield from _invalid()


def naive_attention(layer: AttentionDescriptor, *inputs: Array) -> Array:
    """The definition, one query at a time."""
    query, keys, values, mask, bias, key_lengths, sinks = layer.named(inputs)
    if layer.query_layout == "positions_first":
        query = query.swapaxes(1, 2)
    if layer.key_layout == "positions_first":
        keys, values = keys.swapaxes(1, 2), values.swapaxes(1, 2)
    batch, heads, queries, size = query.shape
    count = keys.shape[2] if layer.key_count is None else layer.key_count
    scale = 1 / math.sqrt(size) if layer.scale is None else layer.scale
    result = np.zeros((batch, heads, queries, values.shape[3]))
    for b, h, i in np.ndindex(batch, heads, queries):
        length = count if key_lengths is None else int(np.clip(key_lengths[b], 0, count))
        position = i + (length - queries if layer.first_position is None else layer.first_position)
        if layer.padded_queries:
            position = max(position, i)
        seen = np.arange(length)
        if layer.causal:
            seen = seen[seen <= position]
        if layer.lookahead is not None:
            seen = seen[seen <= position + layer.lookahead]
        if layer.window is not None:
            seen = seen[seen >= position - layer.window + 1]
        shared = h * keys.shape[1] // heads
        scores = keys[b, shared, seen] @ query[b, h, i] * scale
        if layer.soft_cap:
            scores = layer.soft_cap * np.tanh(scores / layer.soft_cap)
        for each in (mask, bias):
            if each is not None:
                row = np.broadcast_to(each, (batch, heads, queries, count))[b, h, i, seen]
                is_boolean = row.dtype == bool
                scores = np.where(row, scores, layer.hidden_score) if is_boolean else scores + row
        scores = np.append(scores, -np.inf if sinks is None else sinks[h])
        powers = np.exp(scores - scores.max())
        if not np.isnan(powers).any():
            result[b, h, i] = powers[:-1] / powers.sum() @ values[b, shared, seen]
        elif layer.undefined_rows == "nan" or (
            layer.undefined_rows == "zero_if_hidden" and scores.max() != -np.inf
        ):
            result[b, h, i] = np.nan
    return result.swapaxes(1, 2) if layer.output_layout == "positions_first" else result


def attention_case(
    scenario: str,
    queries: int,
    keys: int,
    *,
    batch: int = 1,
    heads: tuple[int, int] = (2, 1),
    sizes: tuple[int, int] = (16, 16),
    kind: TypeLike = "float32",
    key_kind: TypeLike | None = None,
    mask: Operand | None = None,
    bias: Operand | None = None,
    key_lengths: list[int] | None = None,
    sinks: Operand | None = None,
    **fields: Any,
) -> LayerCase:
    """`heads` are the query's and the keys'. `sizes` are the keys' and the values'."""
    layer = AttentionDescriptor(
        has_mask=mask is not None,
        has_bias=bias is not None,
        has_key_lengths=key_lengths is not None,
        has_sinks=sinks is not None,
        **fields,
    )
    count = keys if layer.key_count is None else layer.key_count
    ends = np.minimum(key_lengths or [count] * batch, count)

    def rows(
        heads: int, length: int, size: int, layout: str, kind: TypeLike, ends: Any = None
    ) -> Operand:
        """Random rows, with NaN from each sequence's end on."""
        plain = random((batch, heads, length, size), kind, (-2, 2))
        order = (0, 1, 2, 3) if layout == "heads_first" else (0, 2, 1, 3)

        def make(rng: np.random.Generator) -> Array:
            x = plain.make(rng)
            if ends is not None and (unused := np.arange(length) >= ends[:, None]).any():
                x.swapaxes(1, 2)[unused] = np.nan
            return x.transpose(order).copy()

        return Operand(plain.info.with_shape([plain.info.shape[axis] for axis in order]), make)

    lengths = None if key_lengths is None else literal(key_lengths, "int32")
    inputs = [
        rows(heads[0], queries, sizes[0], layer.query_layout, kind),
        *(rows(heads[1], keys, size, layer.key_layout, key_kind or kind, ends) for size in sizes),
        *(each for each in (mask, bias, lengths, sinks) if each is not None),
    ]
    name = f"{scenario}-{queries}x{keys}"
    return LayerCase(name, layer, inputs, partial(naive_attention, layer), magnitude=1)


def _shapes() -> Iterator[LayerCase]:
    # The lengths lie on and just past the sizes that tiles are likely to have.
    for queries, keys in ((1, 1), (1, 64), (2, 65), (4, 17), (5, 1), (8, 129), (17, 33), (49, 65)):
        yield attention_case("cross", queries, keys, batch=2)
    for queries in (1, 19):
        for heads in ((3, 3), (6, 2), (7, 1)):
            yield attention_case("heads{}-over{}".format(*heads), queries, 37, batch=2, heads=heads)
        for sizes in ((24, 80), (64, 3), (128, 256)):
            yield attention_case(
                "sizes{}-and{}".format(*sizes), queries, 70, sizes=sizes, key_count=67
            )
        for layout in ("query_layout", "key_layout", "output_layout"):
            fields: dict[str, Any] = {layout: "positions_first"}
            yield attention_case(layout, queries, 21, batch=2, heads=(4, 2), **fields)
        yield attention_case("negative-scale", queries, 21, scale=-0.7)
    yield attention_case("long-cache", 1, 2051, heads=(3, 1))
    yield attention_case(
        "long-cache-of-many-heads", 1, 1100, heads=(20, 1), causal=True, window=1000
    )
    yield attention_case("no-queries", 0, 5)
    yield attention_case("no-keys", 3, 0)
    yield attention_case("no-key-counts", 3, 4, key_count=0)
    for queries, kind, key_kind in (
        (2, "float16", None),
        (9, "bfloat16", None),
        (2, "float32", "bfloat16"),
        (9, "float32", "float16"),
    ):
        case = partial(attention_case, "cache", queries, 12, kind=kind, key_kind=key_kind)
        mask, sinks = random((queries, 10), key_kind or kind), random((2,), kind)
        yield case(mask=mask, sinks=sinks, causal=True, key_count=10)
    for other in ("float64", QINT8):
        yield attention_case("plain", 2, 9, kind=other)


def _positions() -> Iterator[LayerCase]:
    for queries, keys in ((1, 70), (3, 130), (67, 67), (50, 135)):
        case = partial(attention_case, queries=queries, keys=keys)
        yield case("causal", causal=True)
        yield case("causal-from-0", causal=True, first_position=0)
        yield case("both-sides", window=6, lookahead=3, first_position=2)
        for window in (1, 2, 64, 65, keys - 1, keys):
            yield case(f"window{window}", causal=True, window=window)
    for queries in (4, 70):
        case = partial(attention_case, queries=queries, keys=2)
        yield case("queries-before-the-keys", causal=True)
        yield case("windows-after-the-keys", window=2, first_position=0)
        yield case("widest-window", window=2**31 - 1, lookahead=2**31 - 1)
    zeros, steps = np.zeros((1, 1, 4, 16), np.float32), np.array([1, 3, 7, 15], "float32")[:, None]
    means = np.array([1, 2, 5, 11], "float32")[:, None]
    layer = AttentionDescriptor(causal=True, window=2)
    yield LayerCase("window-counts-its-query", layer, [zeros, zeros, zeros + steps], zeros + means)


def _with_hidden(shape: Shape, hidden: float | bool) -> Operand:
    """A mask that hides a third of its places, and the whole of its first row."""

    def make(rng: np.random.Generator) -> Array:
        hides = rng.random(shape) < 1 / 3
        hides[(0,) * (len(shape) - 1)] = True
        if hidden is False:
            return ~hides
        return np.where(hides, hidden, rng.uniform(-2, 2, shape)).astype(np.float32)

    return Operand(random(shape, "bool" if hidden is False else "float32").info, make)


def _masks() -> Iterator[LayerCase]:
    for queries in (2, 35):
        case = partial(attention_case, queries=queries, keys=67, batch=2, heads=(4, 2))
        whole = (2, 4, queries, 67)
        shapes = {
            "whole": whole,
            "padding": (2, 1, 1, 67),
            "matrix": (queries, 67),
            "for-each-head": (4, 1, 67),
            "for-each-query": (queries, 1),
            "scalar": (),
        }
        for name, shape in shapes.items():
            yield case(f"mask-{name}", mask=random(shape))
        for name, hidden in (("infinite", -math.inf), ("lowest", _LOWEST)):
            yield case(f"mask-{name}", mask=_with_hidden(whole, hidden))
            yield case(
                f"causal-padding-{name}", mask=_with_hidden((2, 1, 1, 67), hidden), causal=True
            )
        everything = partial(
            case,
            bias=random((4, queries, 67)),
            key_lengths=[67, 40],
            sinks=literal([-1, 4, -math.inf, 0], "float32"),
            soft_cap=1.5,
        )
        for name, shape in (("whole", whole), ("padding", (2, 1, 1, 67)), ("rows", (queries, 1))):
            yield everything(f"boolean-{name}", mask=_with_hidden(shape, False), causal=True)
        yield everything("hidden-score", mask=_with_hidden(whole, False), hidden_score=-3)
    yield attention_case(
        "long-cache-with-sinks", 1, 1500, mask=_with_hidden((2, 1, 1500), False),
        bias=random((1500,)), key_lengths=[1300], sinks=literal([7, 9], "float32"), soft_cap=30,
    )  # fmt: skip


def _unused_room() -> Iterator[LayerCase]:
    for queries in (1, 3, 21):
        case = partial(attention_case, queries=queries, keys=80, batch=3)
        yield case("key-count", key_count=65, causal=True)
        yield case("key-count-positions-first", key_count=31, key_layout="positions_first")
        yield case("key-lengths", key_lengths=[80, 17, 0])
        yield case("key-lengths-out-of-range", key_lengths=[-5, 2**31 - 1, 71], key_count=70)
        yield case("causal-key-lengths", key_lengths=[65, 2, 21], causal=True)
        yield case(
            "padded-prompt", key_lengths=[21, 2, 0], causal=True, window=3, padded_queries=True
        )
    plain = attention_case("constant-inputs", 3, 80, key_lengths=[17])
    yield attrs.evolve(plain, inputs=[each.as_constant() for each in plain.inputs])
    yield attention_case("nearly-empty-cache", 1, 2000, batch=1, key_lengths=[3])


def _undefined_rows() -> Iterator[LayerCase]:
    for queries, keys in ((4, 5), (20, 70), (4, 1500)):
        mask = np.zeros((queries, keys), np.float32)
        mask[0], mask[1, -1], mask[2, 0] = -np.inf, np.nan, np.inf
        for rule in ("zero_if_hidden", "zero", "nan"):
            yield attention_case(rule, queries, keys, mask=literal(mask), undefined_rows=rule)
    yield attention_case("nan-without-keys", 3, 0, undefined_rows="nan")
    yield attention_case("nan-before-the-keys", 20, 3, causal=True, undefined_rows="nan")


def _invalid() -> Iterator[LayerCase]:
    plain, x = AttentionDescriptor(), (1, 2, 3, 4)
    yield invalid("window must be", partial(AttentionDescriptor, window=0), x, x, x)
    yield invalid("soft cap must be", partial(AttentionDescriptor, soft_cap=0), x, x, x)
    yield invalid("normal float32", partial(AttentionDescriptor, soft_cap=1e-45), x, x, x)
    yield invalid("finite in float32", partial(AttentionDescriptor, scale=1e39), x, x, x)
    yield invalid("scale must be", partial(AttentionDescriptor, scale=math.nan), x, x, x)
    yield invalid("rank 4", plain, (2, 3, 4), x, x)
    yield invalid("do not fit", plain, x, x, (1, 2, 5, 4))
    yield invalid("cannot share", plain, (1, 3, 3, 4), x, x)
    yield invalid("one floating type", plain, x, x, random(x, "float16"))
    yield invalid("ask for 3 inputs", plain, x, x, x, (3, 3))
    yield invalid("exceeds", AttentionDescriptor(key_count=4), x, x, x)
    yield invalid("must broadcast", AttentionDescriptor(has_mask=True), x, x, x, (2, 1, 3, 3))
    yield invalid("int32 values", AttentionDescriptor(has_key_lengths=True), x, x, x, (1,))
    yield invalid("a sink for each", AttentionDescriptor(has_sinks=True), x, x, x, (3,))
