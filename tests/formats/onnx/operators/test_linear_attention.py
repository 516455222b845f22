"""The operators of hybrid decoders, against ONNX Runtime."""

import functools

import numpy as np
import pytest

import armpy
from support.graphs import noise
from support.onnx_cases import case_model, check_node, contrib
from support.onnx_models import check_against_onnxruntime, load, parsed_model
from support.request_series import plans_of

with_state = functools.partial(contrib, outputs=2)


def decays(*shape):
    return -abs(noise(*shape))


def rates(*shape):
    return np.linspace(0, 1, np.prod(shape), dtype=np.float32).reshape(shape)


def linear(heads, *others, **attributes):
    """`heads` counts those of queries, keys and values."""
    query, key, value = (2, 5, heads[0] * 4), noise(2, 5, heads[1] * 4) / 2, (2, 5, heads[2] * 6)
    attributes |= {"q_num_heads": heads[0], "kv_num_heads": heads[2]}
    return with_state("LinearAttention", query, key, value, *others, **attributes)


def delta_net(tokens, decay, *others, packed=False, **attributes):
    heads = [(*tokens, 2, 4), noise(*tokens, 2, 4) / 2, (*tokens, 4, 6)]
    heads = [(*tokens, 40), None, None] if packed else heads
    gates = decays(*tokens, *decay), rates(*tokens, 4)
    return with_state("GatedDeltaNet", *heads, None, *gates, (2, 4, 6, 4), *others, **attributes)


def convolution(x, state, **attributes):
    return with_state("CausalConvWithState", x, (6, 1, 3), (6,), state, **attributes)


CASES = [
    linear((2, 2, 2), update_rule="linear"),
    linear((4, 2, 2), (2, 2, 4, 6), decays(2, 5, 8), update_rule="gated", scale=0.7),
    linear((2, 2, 2), None, None, rates(2, 5, 1), update_rule="delta"),
    linear((2, 2, 4), (2, 4, 4, 6), decays(2, 5, 4), rates(2, 5, 4)),
    linear((4, 1, 2), (2, 2, 4, 6), decays(2, 5, 8), rates(2, 5, 2)),
    delta_net((2, 3), (4,)),
    delta_net((6,), (4, 4), scale=0.3),
    delta_net((2, 3), (4,), (4,), (4,), gate_activation="qwen", beta_activation="sigmoid"),
    delta_net((6,), (4, 4), (4,), (16,), gate_activation="kda", gate_lower_bound=-2.0),
    delta_net((2, 3), (4,), packed=True, qk_l2_norm=1),
    with_state(
        "GatedDeltaNet",
        *[noise(1, 2, 1, 4) * 1e-6] * 2,
        (1, 2, 1, 4),
        *[None] * 3,
        (1, 1, 4, 4),
        update_rule="linear",
        qk_l2_norm=1,
    ),
    convolution((2, 6, 5), None),
    convolution((2, 6, 1), (2, 6, 2), activation="silu"),
    convolution((2, 6, 3), (2, 6, 4), dilation=2),
    convolution((2, 5, 2, 3), (2, 2, 2, 3), channels_last=1),
    with_state("LinearAttentionGate", (2, 5, 4), (4,), (4,), (2, 5, 4)),
    contrib("GatedRMSNorm", noise(2, 5, 12) / 300, (4,), (2, 5, 12)),
    contrib("GatedRMSNorm", (5, 4), (4,), (5, 4), activation="sigmoid", epsilon=0.1),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


@pytest.mark.parametrize(
    "backend", ["CpuRef", pytest.param("GpuAcc", marks=pytest.mark.slow)], indirect=True
)
def test_one_plan_serves_any_number_of_tokens(backend):
    model = parsed_model("""(float[b, 8, n] x, float[8, 1, 3] taps, float[b, 8, 2] earlier,
                             float[b, 2, 4, 4] state, float[b, n, 2] decay)
        => (float[b, n, 8] y, float[b, 8, 2] latest, float[b, 2, 4, 4] next) {
        mixed, latest = com.microsoft.CausalConvWithState (x, taps, "", earlier)
        rows = Transpose <perm = [0, 2, 1]> (mixed)
        y, next = com.microsoft.LinearAttention
            <q_num_heads = 2, kv_num_heads = 2, update_rule = "gated">
            (rows, rows, rows, state, decay)
    }""")
    feeds = [
        {"x": noise(b, 8, n), "taps": noise(8, 1, 3), "earlier": noise(b, 8, 2)}
        | {"state": noise(b, 2, 4, 4), "decay": decays(b, n, 2)}
        for b, n in ((1, 5), (1, 1), (3, 2), (2, 40))
    ]
    assert len(plans_of(check_against_onnxruntime(model, *feeds, backend=backend))) == 1


def test_keys_without_elements_recall_nothing():
    empty = (1, 3, 2, 0)
    model, inputs = case_model(
        with_state("GatedDeltaNet", empty, empty, (1, 3, 2, 4), update_rule="linear")
    )
    assert np.array_equal(load(model).run(inputs)["y0"], np.zeros((1, 3, 2, 4)))


@pytest.mark.parametrize(
    ("node", "name"),
    [
        (linear((2, 2, 2), state_window=2), "state_window"),
        (convolution((2, 6, 5), None, ndim=2), "ndim"),
        (with_state("GatedDeltaNet", *[(3, 1, 4)] * 3, np.int32([0, 3])), "cu_seqlens"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(node, name):
    model, inputs = case_model(node)
    with pytest.raises(armpy.UnsupportedError, match=name):
        load(model).run(inputs)
