import numpy as np
import pytest

import armpy
from armpy import TensorInfo, layers
from support.graphs import network_of, noise, simplified, simplified_layers
from support.transformers import LOWEST, softmax, swapped, where, without_nan

OPERANDS = [(2, 4, 3, 8), (2, 4, 5, 8), (2, 4, 5, 6)]
MASK, BIAS = (2, 1, 3, 5), (4, 3, 5)
SEEN = TensorInfo(MASK, "bool")


def attention_fields(function, *inputs):
    """The fields of the one Attention layer that is found, having checked the results."""
    kinds = simplified(function, *inputs)
    assert not {"Softmax", "BatchMatMul", "Transpose"} & set(kinds), kinds
    found = [each.descriptor for each in simplified_layers(network_of(function, *inputs))]
    [attention] = (each for each in found if each.kind == "Attention")
    return attention


@pytest.mark.parametrize(
    "weights",
    [
        lambda q, k: softmax(q @ swapped(k) * 0.25),
        lambda q, k: softmax(q @ swapped(k) / 4),
        lambda q, k: softmax(swapped(k @ swapped(q)) * 0.25),
        lambda q, k: (e := np.exp((s := q @ swapped(k) / 4) - s.max(3, True))) / e.sum(3, True),
        lambda q, k: softmax((q * 0.25) @ swapped(k)),
        lambda q, k: softmax((q * 0.5) @ (swapped(k) * 0.5)),
        lambda q, k: q.apply(layers.BatchMatMulDescriptor(transpose_y=True), k).apply(
            layers.SoftmaxDescriptor(beta=0.25)
        ),
    ],
)
def test_the_scale_is_found_wherever_it_stands(weights):
    found = attention_fields(lambda q, k, v: weights(q, k) @ v, *OPERANDS)
    assert (found.scale, found.undefined_rows) == (0.25, "nan")


def test_a_soft_cap_is_found():
    found = attention_fields(
        lambda q, k, v, m: softmax(np.tanh(q @ swapped(k) * 0.5 / 4) * 4 + m) @ v, *OPERANDS, MASK
    )
    assert (found.scale, found.soft_cap, found.has_mask) == (0.5, 4, True)


def test_weights_that_are_nan_may_become_zero():
    found = attention_fields(lambda q, k, v: without_nan(softmax(q @ swapped(k))) @ v, *OPERANDS)
    assert found.undefined_rows == "zero"


def test_a_chosen_score_and_an_added_mask_are_both_kept():
    def model(q, k, v, seen, bias):
        return softmax(where(seen, q @ swapped(k), LOWEST) + bias) @ v

    found = attention_fields(model, *OPERANDS, SEEN, BIAS)
    assert (found.hidden_score, found.has_mask, found.has_bias) == (LOWEST, True, True)


def test_layers_share_what_is_made_of_their_masks():
    def model(q, k, v, seen, bias):
        for _ in range(3):
            q = softmax(q @ swapped(k) + bias + where(seen, 0, LOWEST)) @ k
        return q

    found = simplified(model, *OPERANDS, SEEN, BIAS)
    assert sorted(found) == ["Attention"] * 3 + ["Elementwise", "Reshape", "Where"]


def test_heads_that_are_folded_into_the_batch_are_unfolded():
    def model(q, k, v, mask):
        q, k, v = (x.transpose(0, 2, 1, 3).reshape(8, -1, x.shape[3]) for x in (q, k, v))
        scores = ((q @ swapped(k)).reshape(2, 4, 3, 5) + mask).reshape(8, 3, 5)
        return (softmax(scores) @ v).reshape(2, 4, 3, 6).transpose(0, 2, 1, 3)

    assert simplified(model, (2, 3, 4, 8), (2, 5, 4, 8), (2, 5, 4, 6), MASK) == ["Attention"]


@pytest.mark.parametrize(
    ("query", "keys"),
    [((3, 8), (5, 8)), ((4, 3, 8), (5, 8)), ((2, 2, 3, 3, 8), (2, 2, 1, 5, 8))],
)
def test_other_ranks_and_broadcast_keys_are_heads_too(query, keys):
    attention_fields(lambda q, k, v: softmax(q @ swapped(k)) @ v, query, keys, keys)


def test_a_softmax_in_a_wider_type_is_found():
    def model(q, k, v):
        return softmax((q @ swapped(k)).cast("float32")).cast("bfloat16") @ v

    network = network_of(model, *(TensorInfo(shape, "bfloat16") for shape in OPERANDS))
    assert [each.descriptor.kind for each in simplified_layers(network)] == ["Attention"]


def test_tflite_s_batch_products_are_found():
    builder = pytest.importorskip("support.tflite_builder")
    model, options = builder.ModelBuilder(), builder.options
    q, k, v, mask = (model.input(noise(*shape)) for shape in (*OPERANDS, MASK))
    products, scores, weights = (model.tensor((2, 4, 3, 5)) for _ in range(3))
    model.operator("BATCH_MATMUL", [q, k], [products], options("BatchMatMul", adj_y=True))
    model.operator("ADD", [products, mask], [scores], options("Add"))
    model.operator("SOFTMAX", [scores], [weights], options("Softmax", beta=0.5))
    y = model.tensor((2, 4, 3, 6))
    model.operator("BATCH_MATMUL", [weights, v], [y], options("BatchMatMul"))
    session = armpy.load(model.finish(y), "CpuRef")
    builder.assert_matches_litert(model)
    assert session.placement[-1].kind == "Attention"


@pytest.mark.parametrize(
    "model",
    [
        lambda q, k, v, m: ((p := softmax(q @ swapped(k))) @ v, p),
        lambda q, k, v, m: (softmax((s := q @ swapped(k)) + m) @ v, s),
        lambda q, k, v, m: softmax(q @ swapped(k), axis=2) @ v,
        lambda q, k, v, m: softmax(np.tanh(q @ swapped(k) + m)) @ v,
        lambda q, k, v, m: softmax(q @ swapped(k) * m) @ v,
        lambda q, k, v, m: softmax(q[:, :, :1] @ swapped(k) + m) @ v,
        lambda q, k, v, m: without_nan(softmax(q @ swapped(k)), 1) @ v,
        lambda q, k, v, m: softmax(q @ swapped(k[:1])) @ v,
        lambda q, k, v, m: softmax(q @ noise(8, 5)) @ v,
    ],
)
def test_near_misses_stay_in_pieces(model):
    assert "Attention" not in simplified(model, *OPERANDS, MASK)
