import numpy as np
import pytest

from armpy import TensorInfo, layers
from support.free_sizes import assert_same_results, built, failed_guards, optimized
from support.graphs import kinds, network_of, simplified, simplified_layers
from support.transformers import joined, repeated_heads, softmax, swapped, tiled

QUERY, KEYS = (2, 4, 3, 8), (2, 2, 5, 8)


def attend(q, k, v, **fields):
    return q.apply(layers.AttentionDescriptor(causal=True, **fields), k, v)


def turned(x):
    return x.transpose(0, 2, 1, 3)


@pytest.mark.parametrize("layout", list(layers.HeadLayout))
def test_transposes_become_layouts(layout):
    def model(q, k, v):
        layouts = dict.fromkeys(("query_layout", "key_layout", "output_layout"), layout)
        return turned(attend(turned(q), turned(k), turned(v), **layouts))

    assert simplified(model, (2, 4, 4, 8), (2, 2, 2, 8), (2, 2, 2, 6)) == ["Attention"]


@pytest.mark.parametrize(
    "repeat",
    [
        lambda x: repeated_heads(x, 2),
        lambda x: tiled(x[:, :, None], 1, 1, 2, 1, 1).reshape(2, 4, 5, 8),
        lambda x: x.apply(layers.RepeatDescriptor(2, 1)),
        lambda x: x.apply(layers.BroadcastDescriptor((2, 2, 2, 5, 8), (2,))).reshape(2, 4, 5, 8),
    ],
)
def test_repeated_heads_become_a_group(repeat):
    found = simplified(lambda q, k, v: attend(q, repeat(k), repeat(v)), QUERY, KEYS, KEYS)
    assert found == ["Attention"]


@pytest.mark.parametrize(
    ("model", "kept"),
    [
        (lambda q, k, v: attend(q, tiled(k, 1, 2, 1, 1), tiled(v, 1, 2, 1, 1)), "Tile"),
        (lambda q, k, v: attend(q, tiled(k, 1, 1, 2, 1), tiled(v, 1, 1, 2, 1)), "Tile"),
        (lambda q, k, v: attend(q, repeated_heads(k, 2), tiled(v, 1, 2, 1, 1)), "Elementwise"),
        (lambda q, k, v: attend(q, k[:, :, 1:], v[:, :, 1:]), "Slice"),
        (lambda q, k, v: attend(q, k[:, :, ::2], v[:, :, ::2]), "Slice"),
        (lambda q, k, v: attend(q, k[:, :1], v[:, :1]), "Slice"),
        (lambda q, k, v: attend(q[:, :, :2], k, v), "Slice"),
        (lambda q, k, v: attend(q, k, v * 2), "Elementwise"),
        (lambda q, k, v: attend(q, k, v).transpose(1, 0, 2, 3), "Transpose"),
        (lambda q, k, v: (turned(y := attend(q, k, v)), y), "Transpose"),
    ],
)
def test_other_copies_stay(model, kept):
    assert kept in simplified(model, QUERY, KEYS, KEYS)


def test_the_first_rows_of_a_cache_are_read_in_place():
    def model(q, k, v):
        return attend(q, k[:, :, :4], v[:, :, :4])

    assert simplified(model, QUERY, KEYS, KEYS) == ["Attention"]
    [layer] = simplified_layers(network_of(model, QUERY, KEYS, KEYS))
    assert layer.descriptor.key_count == 4


def test_a_cache_takes_its_new_rows_untransposed():
    def model(q, past, rows):
        cache = past.apply(layers.CacheUpdateDescriptor(), turned(rows), np.int32([0, 2]))
        return attend(q, cache, cache)

    assert simplified(model, QUERY, KEYS, (2, 3, 2, 8)) == ["CacheUpdate", "Attention"]


@pytest.mark.parametrize(("value_type", "casts"), [("float16", 0), ("bfloat16", 2), ("float32", 1)])
def test_a_16_bit_cache_is_not_widened_if_keys_and_values_have_one_type(value_type, casts):
    def model(q, k, v):
        return attend(q, k.cast("float32"), v.cast("float32"))

    network = network_of(model, QUERY, TensorInfo(KEYS, "float16"), TensorInfo(KEYS, value_type))
    assert len(simplified_layers(network)) == 1 + casts


def test_one_plan_reads_any_part_of_any_cache_through_repeats_and_transposes():
    def build(network, batch, new, total, room):
        q = network.add_input("q", TensorInfo((batch, new, 4, 8)))
        cache = TensorInfo((batch, 2, total + room, 8))
        k, v = (repeated_heads(network.add_input(n, cache)[:, :, :total], 2) for n in "kv")
        k = swapped(k.reshape(4 * batch, total, 8)).reshape(batch, 4, 8, total)
        return turned(softmax((turned(q) * 0.5) @ (k * 0.5)) @ v)

    plan = optimized(built(build, (1, 1, 1, 1), free=True))
    assert kinds(plan) == ["Attention"]
    for sizes in [(2, 3, 7, 2), (1, 1, 4, 9)]:
        assert failed_guards(plan, sizes) == []
        assert_same_results(plan, built(build, sizes, free=False), sizes)


def test_a_cache_that_is_short_at_first_is_not_transposed():
    def build(network, past, new):
        cache = network.add_input("cache", TensorInfo((1, 2, past, 8)))
        return joined(cache, turned(network.add_input("x", TensorInfo((1, new, 2, 8)))), axis=2)

    found = simplified_layers(built(build, (2, 5), free=True))
    assert [layer.descriptor.kind for layer in found] == ["Transpose", "Concat"]
