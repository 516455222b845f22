"""The attention operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest

import armpy
from support.graphs import noise
from support.onnx_cases import MICROSOFT, TOKENS, case, check_node, octets
from support.onnx_models import Stored, check_against_onnxruntime, load, parsed_model
from support.request_series import plans_of

MASK = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
PADDING_MASK = np.int32([[0, 0, 1, 1, 1], [1, 1, 1, 1, 0]])
LONG_MASK = np.hstack([MASK[:, :3], MASK])
ANGLES = noise(20, 8)
COS, SIN = np.cos(ANGLES), np.sin(ANGLES)
HALF_TABLES = COS[:, :4].copy(), SIN[:, :4].copy()


def contrib(kind, *operands, **attributes):
    return case(kind, 17, *operands, domain=MICROSOFT, **attributes)


def attention(*operands, **attributes):
    return contrib("Attention", TOKENS, (8, 24), (24,), *operands, num_heads=2, **attributes)


def multi_head(*operands, **attributes):
    return contrib("MultiHeadAttention", TOKENS, *operands, num_heads=2, **attributes)


def grouped(length, held, ends, *others, total=None, packed=False, size=16, **attributes):
    """Four heads of queries share two of keys. `ends` are the sequences' lengths afterwards."""
    batch = len(ends)
    widths = (8, None, None) if packed else (4, 2, 2)
    new = [width and (batch, length, width * size) for width in widths]
    past = [(batch, 2, held, size) if held else None] * 2
    lengths = np.int32(ends) - 1, np.int32(total or max(ends))
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    return contrib("GroupQueryAttention", *new, *past, *lengths, *others, **attributes)


QUANTISED = octets(*TOKENS), octets(8, 24), (24,), Stored(0.01), Stored(0.01)
ZEROS = np.uint8(120), np.uint8(130)
CASES = [
    *(attention(mask) for mask in (None, MASK, np.int32([3, 5]), np.int32([4, 5, 1, 0]))),
    attention(np.stack([MASK[[0, 1, 1, 0, 1]]] * 2), mask_filter_value=-2.0, scale=0.2),
    attention(None, None, (1, 2, 5, 5), None, unidirectional=1, do_rotary=0),
    attention(PADDING_MASK[1:].repeat(2, 0), unidirectional=1),
    attention(LONG_MASK, (2, 2, 2, 3, 4), unidirectional=1, outputs=2),
    contrib("Attention", TOKENS, (8, 20), (20,), num_heads=2, qkv_hidden_sizes=[4, 4, 12]),
    contrib("QAttention", *QUANTISED, PADDING_MASK, *ZEROS, num_heads=2),
    contrib("QAttention", *QUANTISED, None, *ZEROS, (2, 2, 2, 3, 4), num_heads=2, outputs=2),
    multi_head((2, 8, 8), (2, 8, 6), (22,), LONG_MASK, (1, 2, 5, 8), scale=0.3),
    multi_head((2, 2, 7, 4), (2, 2, 7, 4), (24,)),
    multi_head(TOKENS, TOKENS, None, np.int32([2, 5]), unidirectional=1),
    multi_head(TOKENS, TOKENS, (24,), None, None, *[(2, 2, 3, 4)] * 2, unidirectional=1, outputs=3),
    grouped(5, 0, [5, 5]),
    grouped(5, 0, [5], packed=True, local_window_size=2, softcap=1.5, scale=0.5),
    grouped(5, 0, [5], causal=0),
    grouped(1, 6, [7, 4], smooth_softmax=1),
    grouped(1, 9, [3, 6], COS, SIN, do_rotary=1),
    grouped(3, 4, [7], COS, SIN, do_rotary=1, rotary_interleaved=1, size=32),
    grouped(1, 4, [5, 5], COS, SIN, np.int64([[11], [2]]), do_rotary=1),
    grouped(3, 4, [7], None, None, None, (1, 4, 3, 7), (4,), softcap=2.0),
    contrib("RotaryEmbedding", (2, 3, 32), np.int64([[4, 5, 6], [9, 0, 1]]), COS, SIN),
    contrib("RotaryEmbedding", (2, 2, 3, 16), np.int64([7]), COS, SIN, interleaved=1),
    contrib(
        "RotaryEmbedding",
        (1, 3, 32),
        np.int64([2]),
        *HALF_TABLES,
        num_heads=2,
        rotary_embedding_dim=8,
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def decoder_model(attributes=""):
    return parsed_model(f"""(float[b, n, 64] x, float[b, 2, p, 8] k, float[b, 2, p, 8] v,
                             int32[b] last, int32 total)
        => (float[b, n, 32] y, float[b, 2, t, 8] keys, float[b, 2, t, 8] values) {{
        y, keys, values = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2 {attributes}> (x, "", "", k, v, last, total)
    }}""")


def decoding_step(length, held):
    past = {name: noise(1, 2, held, 8, seed=i) for i, name in enumerate("kv")}
    total = np.array(held + length, np.int32)
    return {"x": noise(1, length, 64), **past, "last": np.int32([total - 1]), "total": total}


@pytest.mark.parametrize(
    "backend", ["CpuRef", pytest.param("GpuAcc", marks=pytest.mark.slow)], indirect=True
)
def test_one_plan_decodes_with_a_cache_of_any_length(backend):
    steps = [decoding_step(*sizes) for sizes in ((5, 6), (6, 1), (7, 30))]
    session = check_against_onnxruntime(decoder_model(), *steps, backend=backend)
    assert len(plans_of(session)) == 1


def test_a_length_beyond_the_cache_is_reported():
    with pytest.raises(armpy.InputError, match="out of range"):
        load(decoder_model()).run(decoding_step(1, 4) | {"last": np.int32([9])})


@pytest.mark.parametrize("attribute", ["qk_output = 3", "new = 1"])
def test_what_is_not_implemented_is_refused_by_name(attribute):
    with pytest.raises(armpy.UnsupportedError, match=attribute.split()[0]):
        load(decoder_model(f", {attribute}"))


def test_one_plan_serves_a_fused_encoder():
    model = parsed_model("""(int32[b, n] ids, int32[b, n] mask, float[9, 8] table, float[8] scale,
                             float[8, 24] weights, float[24] bias) => (float[b, n, 8] y) {
        x, lengths = com.microsoft.EmbedLayerNormalization
            (ids, "", table, table, "", scale, scale, mask)
        y = com.microsoft.Attention <num_heads = 2, unidirectional = 1> (x, weights, bias, lengths)
    }""")
    stored = {"table": noise(9, 8), "scale": noise(8), "weights": noise(8, 24), "bias": noise(24)}
    masks = MASK, MASK[:1, :1].copy(), np.ones((3, 9), np.int32)
    feeds = [{"ids": each.cumsum(1, np.int32) - 1, "mask": each, **stored} for each in masks]
    assert len(plans_of(check_against_onnxruntime(model, *feeds))) == 1
