import numpy as np
import pytest

from armpy import TensorInfo, layers
from support.free_sizes import assert_same_results, built, failed_guards, optimized
from support.graphs import kinds, noise, simplified
from support.transformers import expanded, interleaved, joined, rotate_half, rotate_pairs, tiled

HEADS, ANGLES = (2, 4, 3, 8), (2, 1, 3, 4)


def by_halves(x, angles, rotate=rotate_half):
    return x * np.cos(angles) + rotate(x) * np.sin(angles)


def by_members(a, b, angles, join):
    cos, sin = np.cos(angles), np.sin(angles)
    return join(a * cos - b * sin, b * cos + a * sin)


def split_pairs(x):
    members = x.network.add_layer(layers.SplitDescriptor((1, 1), 4), x.reshape(2, 4, 3, 4, 2))
    return (each.reshape(2, 4, 3, 4) for each in members)


def is_one_layer(found):
    return found.count("RotaryEmbedding") == 1 and found[-1] == "RotaryEmbedding"


@pytest.mark.parametrize(
    "model",
    [
        lambda x, t: by_halves(x, joined(t, t)),
        lambda x, t: by_halves(x, tiled(t[0, 0], 1, 2) * 0.5),
        lambda x, t: by_halves(x, interleaved(t, t), rotate_pairs),
        lambda x, t: by_halves(x, t.apply(layers.RepeatDescriptor(2, 3)), rotate_pairs),
        lambda x, t: by_halves(
            x, expanded(t[..., None], *ANGLES, 2).reshape(2, 1, 3, 8), rotate_pairs
        ),
        lambda x, t: by_members(x[..., :4], x[..., 4:], t, joined),
        lambda x, t: by_members(x[..., ::2], x[..., 1::2], t, interleaved),
        lambda x, t: by_members(*split_pairs(x), t, interleaved),
        lambda x, t: joined(by_halves(x[..., :6], tiled(t[..., :3], 1, 1, 1, 2)), x[..., 6:]),
        lambda x, t: joined(by_halves(x, joined(t, t)), x[..., 8:]),
        lambda x, t: joined(by_halves(x, joined(t, t))),
    ],
)
def test_each_form_is_one_layer(model):
    assert is_one_layer(simplified(model, HEADS, ANGLES))


@pytest.mark.parametrize("halves_agree", [True, False])
def test_rows_of_a_constant_table_serve_if_its_halves_agree(halves_agree):
    table = np.hstack([noise(200, 4), noise(200, 4, seed=0 if halves_agree else 1)])

    def model(x, ids):
        return by_halves(x, x.network.add_constant(table).take(ids)[:, None])

    assert is_one_layer(simplified(model, HEADS, TensorInfo((2, 3), "int32"))) == halves_agree


def test_one_plan_serves_every_batch_and_length():
    def build(network, batch, length):
        x = network.add_input("x", TensorInfo((batch, 4, length, 8)))
        angles = network.add_input("angles", TensorInfo((batch, 1, length, 3)))
        return joined(by_halves(x[..., :6], joined(angles, angles)), x[..., 6:])

    plan = optimized(built(build, (1, 1), free=True))
    assert is_one_layer(kinds(plan))
    assert failed_guards(plan, (2, 4)) == []
    assert_same_results(plan, built(build, (2, 4), free=False), (2, 4))


def test_a_transpose_passes_the_layer():
    def model(x, t):
        return by_halves(x.transpose(0, 2, 1, 3), joined(t, t)).transpose(0, 2, 1, 3)

    found = simplified(model, (2, 3, 4, 8), ANGLES)
    assert is_one_layer(found)
    assert "Transpose" not in found


@pytest.mark.parametrize(
    "model",
    [
        lambda x, t: by_halves(x, joined(t, -t)),
        lambda x, t: by_halves(x, interleaved(t, t)),
        lambda x, t: by_halves(x, joined(t, t), rotate_pairs),
        lambda x, t: by_halves(x, joined(t, t) * noise(8)),
        lambda x, t: by_halves(x, joined(t, t) * noise(4, 1, 1)),
        lambda x, t: by_halves(x, joined(t, t)[:, :, :1]),
        lambda x, t: by_halves(x, joined(t, t), lambda x: joined(x[..., 4:], -x[..., :4])),
        lambda x, t: by_halves(x, joined(t, t), lambda x: joined(-x[..., :4], x[..., 4:])),
        lambda x, t: by_halves(x, joined(t, t), lambda x: rotate_half(x + 1)),
        lambda x, t: by_members(x[..., :4], x[..., 4:], t, interleaved),
        lambda x, t: by_members(x[..., 4:], x[..., :4], t, joined),
    ],
)
def test_near_misses_stay_in_pieces(model):
    assert "RotaryEmbedding" not in simplified(model, HEADS, ANGLES)


def test_a_rest_from_elsewhere_is_still_joined():
    def model(x, t):
        return joined(by_halves(x[..., :4], tiled(t[..., :2], 1, 1, 1, 2)), x[..., 3:7])

    assert simplified(model, HEADS, ANGLES)[-1] == "Concat"
