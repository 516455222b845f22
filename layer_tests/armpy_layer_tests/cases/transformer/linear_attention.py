"""LinearAttention, against a loop over each sequence, head and token."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy.layers import LinearAttentionDescriptor
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import TypeLike, random
from armpy_layer_tests.scenarios import invalid


def _token_by_token(scale: float, *inputs: Array) -> tuple[Array, Array]:
    query, keys, values, state, decay, *rates = (each.astype(np.float64) for each in inputs)
    batch, tokens, heads, value_size = values.shape
    readers = max(heads, query.shape[2])
    results = np.zeros((batch, tokens, readers, value_size))
    for sequence, token in np.ndindex(batch, tokens):
        at, matrices = (sequence, token), state[sequence]
        for head in range(heads):
            key, value = keys[at][head * keys.shape[2] // heads], values[at][head]
            matrices[head] *= decay[at][head][:, None]
            if rates:
                value = rates[0][at][head] * (value - key @ matrices[head])
            matrices[head] += np.outer(key, value)
        for reader in range(readers):
            asked = query[at][reader * query.shape[2] // readers]
            results[at][reader] = scale * asked @ matrices[reader * heads // readers]
    return results, state


def linear_attention_case(
    scenario: str,
    tokens: int = 4,
    heads: tuple[int, int, int] = (2, 2, 2),
    sizes: tuple[int, int] = (5, 16),
    decay_size: int = 1,
    has_rates: bool = True,
    kind: TypeLike = "float32",
) -> LayerCase:
    """`heads` counts those of queries, keys and values, and `sizes` is of keys and values."""
    key_size, value_size = sizes
    inputs = [
        random((2, tokens, heads[0], key_size), kind),
        random((2, tokens, heads[1], key_size), kind, (-0.4, 0.4)),
        random((2, tokens, heads[2], value_size), kind),
        random((2, heads[2], key_size, value_size), kind),
        random((2, tokens, heads[2], decay_size), kind, (0, 1)),
        *([random((2, tokens, heads[2]), kind, (0, 1))] if has_rates else []),
    ]
    expected = partial(_token_by_token, 0.3)
    layer = LinearAttentionDescriptor(0.3)
    return LayerCase(scenario, layer, inputs, expected, (kind, kind), magnitude=5)


def cases() -> Iterator[LayerCase]:
    case = linear_attention_case
    yield case("one-token", tokens=1)
    yield case("many-tokens", tokens=37)
    yield case("no-tokens", tokens=0)
    yield case("shared-queries-and-keys", heads=(2, 1, 6))
    yield case("shared-state", heads=(6, 2, 2))
    yield case("decay-for-each-row", decay_size=5)
    yield case("wide-values", sizes=(19, 192))
    yield case("odd-values-without-rates", sizes=(3, 7), has_rates=False)
    yield case("half", kind="float16")
    layer, x, state = LinearAttentionDescriptor(), (1, 3, 2, 4), (1, 2, 4, 4)
    yield invalid("must have rank 4", layer, x, x, x, state, (1, 3, 2))
    yield invalid("does not fit the query", layer, x, x, x, (1, 2, 4, 5), x)
    yield invalid("cannot go with 3 of queries", layer, (1, 3, 3, 4), x, x, state, x)
