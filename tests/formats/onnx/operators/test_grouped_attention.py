"""GroupQueryAttention and SparseAttention, against ONNX Runtime."""

import collections

import numpy as np
import pytest
from onnx import TensorProto

import armpy
from support.graphs import noise
from support.onnx_cases import case_model, check_node, contrib, octets
from support.onnx_models import (
    Stored,
    check_against_onnxruntime,
    load,
    onnxruntime_session,
    parsed_model,
)
from support.request_series import plans_of

ANGLES = noise(20, 8)
COS, SIN = np.cos(ANGLES), np.sin(ANGLES)


def grouped(length, held, ends, *others, total=None, packed=False, size=16, **attributes):
    """Four heads of queries share two of keys. `ends` are the sequences' lengths afterwards."""
    batch = len(ends)
    widths = (8, None, None) if packed else (4, 2, 2)
    new = [width and (batch, length, width * size) for width in widths]
    past = [(batch, 2, held, size) if held else None] * 2
    lengths = np.int32(ends) - 1, np.int32(total or max(ends))
    attributes = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3} | attributes
    return contrib("GroupQueryAttention", *new, *past, *lengths, *others, **attributes)


CASES = [
    grouped(5, 0, [5, 5]),
    grouped(5, 0, [5], packed=True, local_window_size=2, softcap=1.5, scale=0.5),
    grouped(5, 0, [5], causal=0),
    grouped(1, 6, [7, 4], smooth_softmax=1),
    grouped(1, 9, [3, 6], COS, SIN, do_rotary=1),
    grouped(3, 4, [7], COS, SIN, do_rotary=1, rotary_interleaved=1, size=32),
    grouped(1, 4, [5, 5], COS, SIN, np.int64([[11], [2]]), do_rotary=1),
    grouped(3, 4, [7], None, None, None, (1, 4, 3, 7), (4,), softcap=2.0),
    grouped(5, 8, [5, 3], COS, SIN, do_rotary=1, packed=True),
    grouped(6, 0, [6, 3], local_window_size=2),
    grouped(3, 0, [3, 3], COS, SIN, np.int64([[4, 9, 1], [0, 7, 2]]), do_rotary=1),
    grouped(3, 2, [5], COS, SIN, np.int64([[4, 9, 1]]), do_rotary=1),
    grouped(3, 2, [5], *[None] * 3, (1, 1, 3, 5), qk_output=1, softcap=1.0, outputs=4),
    grouped(3, 7, [5], *[None] * 4, (4,), qk_output=2, local_window_size=2, outputs=4),
    contrib(
        "GroupQueryAttention",
        *[(1, 2, 64), (1, 0, 32), (1, 0, 32), (1, 2, 5, 16), (1, 2, 5, 16)],
        *[np.int32([4]), np.int32(5), COS, SIN],
        do_rotary=1,
        num_heads=4,
        kv_num_heads=2,
        outputs=3,
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def both_results(model, inputs):
    return list(load(model).run(inputs).values()), onnxruntime_session(model).run(None, inputs)


def test_padded_chunks():
    counts, ends = np.int32([3, 1, 0]), [6, 4, 2]
    others = COS, SIN, None, (3, 4, 3, 7), *[None] * 5, counts
    found, expected = both_results(*case_model(grouped(3, 9, ends, *others, total=7, do_rotary=1)))
    for at, (count, end) in enumerate(zip(counts, ends, strict=True)):
        np.testing.assert_allclose(found[0][at, :count], expected[0][at, :count], atol=1e-5)
        np.testing.assert_allclose(found[1][at, :, :end], expected[1][at, :, :end], atol=1e-5)


@pytest.mark.parametrize(
    ("length", "ends", "kept"),
    [(1, [9, 6, 4], [3, 6, 4]), (1, [7], [4]), (9, [9], [6]), (3, [11], [5]), (20, [20], [5])],
)
def test_a_cache_that_evicts(length, ends, kept):
    """Six rows and a window of four: three rows go at a time."""
    attributes = {"do_rotary": 1, "local_window_size": 4, "sliding_window_cache": 1}
    found, expected = both_results(*case_model(grouped(length, 6, ends, COS, SIN, **attributes)))
    np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        assert ours.shape == theirs.shape
        for at, rows in enumerate(kept):
            np.testing.assert_allclose(ours[at, :, :rows], theirs[at, :, :rows], atol=1e-5)


def test_a_sliding_cache_that_is_smaller_than_its_window_grows():
    """ONNX Runtime refuses it, but it is how a caller starts who passes each cache back in."""
    model, inputs = case_model(grouped(3, 2, [5], local_window_size=4, sliding_window_cache=1))
    plain, _ = case_model(grouped(3, 2, [5], local_window_size=4))
    check_against_onnxruntime(plain, inputs, session=load(model))


@pytest.mark.parametrize(
    ("bits", "kind"), [(8, "PER_TENSOR"), (8, "PER_CHANNEL"), (4, "PER_CHANNEL")]
)
def test_a_cache_of_integers(bits, kind):
    past = octets(1, 2, 4, 2 * bits).view(np.int8 if bits == 8 else np.uint8)
    scale = np.linspace(3, 6, 1 if kind == "PER_TENSOR" else 32, dtype=np.float32) / 2**bits
    model, inputs = case_model(
        contrib(
            "GroupQueryAttention",
            *[(1, 2, 128), None, None, past, past[:, ::-1].copy(), np.int32([5]), np.int32(6)],
            *[*[None] * 5, scale, scale * 2],
            k_quant_type=kind,
            v_quant_type=kind,
            kv_cache_bit_width=bits,
            num_heads=4,
            kv_num_heads=2,
            outputs=3,
        )
    )
    for cache in model.graph.output[1:]:
        cache.type.tensor_type.elem_type = TensorProto.INT8 if bits == 8 else TensorProto.UINT8
    check_against_onnxruntime(model, inputs, tolerance=1e-4)


def test_the_norms_are_those_of_separate_nodes():
    """ONNX Runtime takes the weights as inputs only on a GPU."""
    ends = """(float[1, 3, 64] q, float[1, 3, 32] k, float[1, 3, 32] v, int32[1] last, int32 total,
               float[20, 8] cos, float[20, 8] sin, float[16] of_q, float[16] of_k)
              => (float[1, 3, 64] y, float[1, 2, 3, 16] keys, float[1, 2, 3, 16] values)"""
    attention = """y, keys, values = com.microsoft.GroupQueryAttention
                   <num_heads = 4, kv_num_heads = 2, do_rotary = 1"""
    fused = parsed_model(f"""{ends} {{
        {attention}, qk_norm_epsilon = 0.5, k_norm_epsilon = 2.0>
            (q, k, v, "", "", last, total, cos, sin, "", "", "", "", "", of_q, of_k)
    }}""")
    norms = "".join(
        f"""{x}1 = Reshape ({x}, heads)
            {x}2 = SimplifiedLayerNormalization <epsilon = {epsilon}> ({x}1, of_{x})
            {x}3 = Reshape ({x}2, flat)
        """
        for x, epsilon in (("q", 0.5), ("k", 2.0))
    )
    separate = parsed_model(f"""{ends}
        <int64[3] heads = {{1, -1, 16}}, int64[3] flat = {{1, 3, -1}}>
        {{ {norms} {attention}> (q3, k3, v, "", "", last, total, cos, sin) }}""")
    inputs = {"q": noise(1, 3, 64), "k": noise(1, 3, 32), "v": noise(1, 3, 32, seed=1)}
    inputs |= {"last": np.int32([2]), "total": np.array(3, np.int32), "cos": COS, "sin": SIN}
    inputs |= {"of_q": noise(16), "of_k": noise(16, seed=1)}
    check_against_onnxruntime(separate, inputs, session=load(fused))


@pytest.mark.parametrize(("length", "total"), [(40, 40), (1, 35)])
def test_sparse_attention(length, total):
    onnxruntime = pytest.importorskip("onnxruntime")
    starts = Stored([[0, 1, 2, 4], [0, 1, 3, 5]], np.int32)
    columns = Stored([[0, 1, 0, 2, -1], [0, 0, 1, 1, 2]], np.int32)
    model, inputs = case_model(
        contrib(
            "SparseAttention",
            *[(1, length, 128), None, None, (1, 2, 48, 16), (1, 2, 48, 16), starts, columns],
            *[np.int32(total), np.int32([total]), np.cos(noise(48, 8)), np.sin(noise(48, 8))],
            num_heads=4,
            kv_num_heads=2,
            sparse_block_size=16,
            do_rotary=1,
            outputs=3,
        )
    )
    found = load(model).run(inputs)
    # ONNX Runtime wants each cache's input and output in one buffer.
    peer = onnxruntime_session(model)
    binding = peer.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in inputs.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    peer.run_with_iobinding(binding)
    result, keys, _ = binding.copy_outputs_to_cpu()
    np.testing.assert_allclose(found["y0"], result, atol=1e-5)
    np.testing.assert_allclose(found["y1"][:, :, :total], keys[:, :, :total], atol=1e-5)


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


@pytest.mark.parametrize(
    ("lengths", "words"),
    [
        ((np.int64([2**32 + 2]), np.int32(3)), "lengths must be int32"),
        ((np.float32([2.5]), np.int32(3)), "lengths must be int32"),
        ((np.int32([2]), np.float32(3)), "total_sequence_length must be 1 integer"),
    ],
)
def test_lengths_of_another_type_are_refused(lengths, words):
    node = contrib(
        "GroupQueryAttention", (1, 3, 24), *[None] * 4, *lengths, num_heads=1, kv_num_heads=1
    )
    model, inputs = case_model(node)
    with pytest.raises(armpy.ModelError, match=words):
        load(model).run(inputs)


@pytest.mark.parametrize("attribute", ["qk_output = 3", "new = 1"])
def test_what_is_not_implemented_is_refused_by_name(attribute):
    with pytest.raises(armpy.UnsupportedError, match=attribute.split()[0]):
        load(decoder_model(f", {attribute}"))


def test_the_layers_of_a_decoder_share_their_lengths_and_positions():
    def kinds(count):
        nodes = "".join(
            f"""y{at + 1}, k{at}, v{at} = com.microsoft.GroupQueryAttention
                <num_heads = 2, kv_num_heads = 2, do_rotary = 1>
                (y{at}, y{at}, y{at}, k, k, last, total, cos, cos)
            """
            for at in range(count)
        )
        model = parsed_model(f"""(float[b, n, 32] y0, float[b, 2, p, 16] k, int32[b] last,
            int32 total, float[20, 8] cos) => (float[b, n, 32] y{count}) {{ {nodes} }}""")
        session, step = load(model), decoding_step(1, 4)
        inputs = {"y0": noise(1, 1, 32), "k": noise(1, 2, 4, 16), "cos": COS}
        session.run(inputs | {"last": step["last"], "total": step["total"]})
        [stage] = plans_of(session)[0].stages
        return collections.Counter(layer.descriptor.kind for layer in stage.network.layers)

    added = kinds(3) - kinds(2)
    del added["Reshape"]
    assert added == {"RotaryEmbedding": 2, "CacheUpdate": 2, "Attention": 1}
