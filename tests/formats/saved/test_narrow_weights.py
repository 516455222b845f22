"""Narrow weights take no more room in a saved file than in the original."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import armpy
from armpy.formats.saved import convert
from support.damaged_files import edited
from support.decoding import first_caches, next_caches, token_inputs
from support.onnx_models import onnxruntime_session, parsed_model

#: `lookup(np.int8([-8, 7, 0, -1, 3]))`, as version 3 first stored it. Never write it again.
VERSION_3 = Path(__file__).with_name("version_3.armpy")


def lookup(table):
    network = armpy.Network()
    picks = network.add_input("i", armpy.TensorInfo((5,), "int32"))
    network.add_output("y", network.add_constant(table).take(picks).cast("float32"))
    return network


@pytest.mark.parametrize(
    ("kind", "low", "high", "bits"),
    [
        ("int4", -8, 7, 4),
        ("uint4", 0, 15, 4),
        ("int2", -2, 1, 2),
        ("float4_e2m1fn", -4, 4, 4),
        ("int8", -8, 7, 4),
        ("int8", -2, 1, 2),
        ("int8", -2, 2, 4),
        ("int8", -8, 8, 8),
        ("int8", -9, 7, 8),
        ("uint8", 0, 15, 4),
        ("uint8", 0, 16, 8),
    ],
)
def test_elements_take_the_bits_that_they_need(kind, low, high, bits, tmp_path):
    values = np.resize(np.arange(low, high + 1), 40_001)
    convert(lookup(values.astype(getattr(ml_dtypes, kind, kind))), path := tmp_path / "m")
    assert 0 < path.stat().st_size - len(values) * bits / 8 < 4000
    picks = np.int32([0, high - low, 1, 2, -1])
    assert armpy.load(path, "CpuRef").run(picks)["y"].tolist() == values[picks].tolist()


def test_a_file_of_version_3_opens():
    result = armpy.load(VERSION_3, "CpuRef").run(np.arange(5, dtype=np.int32))
    assert result["y"].tolist() == [-8, 7, 0, -1, 3]


@pytest.mark.parametrize(("bits", "words"), [(3, "cannot be packed"), (2, "takes 2 bytes")])
def test_wrong_bits_are_refused(bits, words):
    def change(manifest):
        [table] = (each for each in manifest["networks"][0]["tensors"] if each["data"])
        table["bits"] = bits

    with pytest.raises(armpy.ModelError, match=words):
        armpy.load(edited(VERSION_3.read_bytes(), change), "CpuRef")


@pytest.mark.parametrize(
    "body",
    ["e = Gather(w, i) t = Transpose(w) y = MatMul(e, t)", "e = Gather<axis=1>(w, i) y = Neg(e)"],
    ids=["tied", "not recognised"],
)
def test_dequantised_weights_are_stored_narrow_and_once(body, tmp_path):
    nodes = f"w = DequantizeLinear<block_size=64>(q, s) {body}"
    model, random = parsed_model(f"(int32[n] i) => (float[a, b] y) {{{nodes}}}", 21), np.random
    integers = random.default_rng(0).integers(-8, 8, (500, 256)).astype(ml_dtypes.int4)
    scales = random.default_rng(0).random((500, 4), np.float32)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (integers, scales), "qs"))
    convert(original := model.SerializeToString(), path := tmp_path / "m")
    assert path.stat().st_size < 1.25 * len(original)
    saved, expected = (armpy.load(x, "CpuRef").run(np.int32([3, 9]))["y"] for x in (path, original))
    np.testing.assert_equal(saved, expected)


@pytest.mark.parametrize("name", ["llama_builder_int4", "llama_torch_fp32"])
def test_a_saved_decoder_takes_prompts_and_steps(decoders, name, tmp_path):
    original = decoders / f"{name}.onnx"
    convert(original, tmp_path / "m")
    saved, unsaved = (armpy.load(path, "CpuRef") for path in (tmp_path / "m", original))
    peer = onnxruntime_session(original)
    for lengths in ((5, 1, 3), (1, 1)):
        caches = first_caches(peer)
        for length, total in zip(lengths, np.cumsum(lengths), strict=True):
            inputs = token_inputs(peer, np.arange(length)[None] + total, np.ones((1, total), int))
            outputs = saved.run(inputs | caches)
            np.testing.assert_equal(dict(outputs), dict(unsaved.run(inputs | caches)))
            caches = next_caches(caches, outputs)
