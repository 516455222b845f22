import errno
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armpy
from armpy import DataType, Quantization, layers
from armpy.formats import Model, TensorSpec
from armpy.formats.saved import convert
from support.shared_models import assert_outputs_match, read_sample

DIGITS = Path(__file__).parents[3] / "docs/examples/digits.onnx"
#: `Sample`, run on `FEEDS` and saved by the first release. Never write it again.
VERSION_1 = Path(__file__).with_name("version_1.armpy")
WEIGHTS = np.int8([[1, -2], [3, 4]])
ODD = np.float32([np.nan, np.inf, -np.inf, -0.0])
FEEDS = [
    {"x": np.float32([[1, 2]]), "border": np.int64(1)},
    {"x": np.float32([[1, 2]]), "border": np.int64(2)},
    {"alias": np.float32([[1, 0], [-1, 3]]), "border": np.int64(1), "bias": np.float32([5, 7])},
]


class Sample(Model):
    """Has a free size, a deciding input, an optional one, an alias and a state."""

    inputs = {
        "x": TensorSpec(("rows", 2), DataType.FLOAT32),
        "border": TensorSpec((), DataType.INT64),
    }
    optional_inputs = {"bias": TensorSpec((2,), DataType.FLOAT32)}
    input_aliases = {"alias": "x"}
    outputs = {
        "y": TensorSpec(None, DataType.FLOAT32),
        "count": TensorSpec((), DataType.INT64),
        "odd": TensorSpec((4,), DataType.FLOAT32),
    }

    def build(self, network, inputs):
        weights = network.add_constant(WEIGHTS, Quantization([0.5, 2], 0, 1))
        y = inputs["x"] @ weights.decoded() + inputs.get("bias", 0.25)
        border = [(0, 0), (0, int(inputs["border"].value))]
        network.add_output("y", y.apply(layers.PadDescriptor(border, value=-np.inf)))
        count = network.add_state("runs", np.int64(2**62)).map(lambda runs: runs + 1)
        network.add_output("runs", count)
        network.add_output("count", count)
        network.add_output("odd", network.add_constant(ODD))


def sample_session():
    return armpy.Session(Sample(), [armpy.get_backend("CpuRef")])


def save_sample(path):
    session = sample_session()
    for feed in FEEDS:
        session.run(feed)
    session.save(path)
    return path


@pytest.mark.parametrize("fresh", [False, True], ids=["version 1", "this version"])
def test_a_file_holds_all_that_a_model_has(fresh, tmp_path):
    session = armpy.load(save_sample(tmp_path / "any.name") if fresh else VERSION_1, ["CpuRef"])
    assert (session.inputs, session.outputs) == (Sample.inputs, Sample.outputs)
    for runs, feed in enumerate(reversed(FEEDS), 1):
        y = feed.get("x", feed.get("alias")) @ (WEIGHTS * [0.5, 2]) + feed.get("bias", 0.25)
        outputs = session.run(feed)
        assert list(outputs) == ["y", "count", "odd"]
        padded = np.pad(y, [(0, 0), (0, feed["border"])], constant_values=-np.inf)
        assert outputs["y"].tolist() == padded.tolist()
        assert int(outputs["count"]) == 2**62 + runs
        assert outputs["odd"].tobytes() == ODD.tobytes()


def run_once_and_save(source, path):
    session = pickle.loads(pickle.dumps(armpy.load(source, ["CpuRef"])))
    session.run(FEEDS[0])
    session.save(path)


@pytest.mark.parametrize("save", [run_once_and_save, convert])
def test_a_file_that_is_saved_again_keeps_what_was_not_run(save, tmp_path):
    save(VERSION_1, tmp_path / "again")
    session = armpy.load(tmp_path / "again", ["CpuRef"])
    assert [session.run(feed)["y"].tolist() for feed in FEEDS] == [
        [[3.75, 12.25, -np.inf]],
        [[3.75, 12.25, -np.inf, -np.inf]],
        [[5.5, 3, -np.inf], [9, 35, -np.inf]],
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((5, 2), "f")}, r"'x' of shape \(5, 2\)"),
        ({"border": np.int64(3)}, r"here it is \[3\]"),
    ],
)
def test_unsaved_inputs_are_refused(change, message):
    session = armpy.load(VERSION_1, ["CpuRef"])
    with pytest.raises(armpy.InputError, match=f"not saved for .*{message}.* Convert the original"):
        session.run(FEEDS[0] | change)
    assert session.run(FEEDS[0])["y"].shape == (1, 3)


def test_evicted_plans_are_saved_and_share_their_weights(tmp_path):
    session = sample_session()
    with pytest.raises(armpy.UnsupportedError, match="save a session that has run"):
        session.save(tmp_path / "m")
    feeds = [FEEDS[0] | {"x": np.ones((rows, 2), "f")} for rows in range(3)]
    feeds += [FEEDS[0] | {"border": np.int64(border)} for border in range(20)]
    expected = [session.run(feed)["y"] for feed in feeds]
    session.save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes()
    assert content.count(ODD.tobytes()) == 1
    loaded = armpy.load(content, ["CpuRef"])
    for feed, y in zip(feeds, expected, strict=True):
        np.testing.assert_array_equal(loaded.run(feed)["y"], y)


@pytest.mark.parametrize("dtype", DataType)
def test_constants_of_every_type_survive(dtype, tmp_path):
    network, values = armpy.Network(), np.arange(6).reshape(2, 3).astype(dtype.numpy)
    constants = {"matrix": values.T, "scalar": values[1, 1], "empty": values[:0]}
    for name, value in constants.items():
        network.add_output(name, network.add_constant(value))
    convert(network, tmp_path / "m")
    outputs = armpy.load(tmp_path / "m", ["CpuRef"]).run({})
    for name, value in constants.items():
        found = outputs[name]
        assert (found.shape, found.dtype) == (value.shape, value.dtype)
        assert found.tobytes() == value.tobytes()


def test_any_changed_byte_or_cut_is_refused():
    content = VERSION_1.read_bytes()
    for at in [
        *range(6, 80),
        *range(80, len(content), 37),
        *range(len(content) - 41, len(content)),
    ]:
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            with pytest.raises(armpy.ModelError, match=r"damaged|newer"):
                armpy.load(damaged, ["CpuRef"])


def test_a_newer_version_is_refused():
    content = VERSION_1.read_bytes()
    with pytest.raises(armpy.ModelError, match=r"version 200, which is newer.*upgrade"):
        armpy.load(content[:8] + bytes([200]) + content[9:], ["CpuRef"])


def test_a_failed_save_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "m").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(armpy.ModelError, match="No space left"):
        save_sample(tmp_path / "m")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a cap on the size of files")
@pytest.mark.parametrize("killed", [False, True], ids=["full", "killed"])
def test_a_save_that_stops_midway_leaves_the_old_file_alone(killed, tmp_path):
    """Past the cap, a write fails as on a full disk, or its signal ends the process at once."""
    code = f"""
import resource, signal, sys, armpy.formats.saved
session = armpy.load(sys.argv[1], ["CpuRef"])
session.run({{"x": [[1.0, 2.0]], "border": 1}})
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
session.save(sys.argv[2])
"""
    (tmp_path / "m").write_bytes(b"old")
    command = [sys.executable, "-B", "-c", code, VERSION_1, tmp_path / "m"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (tmp_path / "m").read_bytes() == b"old"
    drafts = [each.stat().st_size for each in tmp_path.glob(".armpy-*/*")]
    if killed:
        assert (result.returncode, drafts) == (-signal.SIGXFSZ, [100])
    else:
        assert "ModelError: cannot write" in result.stderr
        assert list(tmp_path.iterdir()) == [tmp_path / "m"]


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_widened_weights_are_stored_narrow(dtype, tmp_path):
    stored = np.random.default_rng(0).integers(-127, 128, (200, 100)).astype(dtype)
    scales = np.arange(1, 101, dtype=np.float32) if dtype == "int8" else 1
    network = armpy.Network()
    quantization = Quantization(scales, 0, 1) if dtype == "int8" else None
    weights = network.add_constant(stored, quantization).decoded().transpose(1, 0)
    network.add_output("y", network.add_input("x", armpy.TensorInfo((200,))) * weights)
    network.add_output("weights", weights)
    source, real = network, (stored.astype(np.float32) * scales).T
    for path in (tmp_path / "once", tmp_path / "again"):
        convert(source, path)
        source = path
        assert path.stat().st_size < stored.nbytes + 8000
        session = armpy.load(path, ["CpuRef"])
        outputs = session.run(np.full(200, 2, np.float32))
        np.testing.assert_equal(outputs, {"y": 2 * real, "weights": real})
        assert len(session.placement) == 1  # a run widens nothing


def test_loading_imports_no_parser(tmp_path):
    convert(DIGITS, tmp_path / "m", [{"image": (1, 1, 8, 8)}])
    code = (
        "import sys, numpy, armpy;"
        "armpy.load(sys.argv[1], ['CpuRef']).run(numpy.zeros((1, 1, 8, 8), 'f'));"
        "assert not {'onnx', 'tflite', 'flatbuffers', 'google.protobuf'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "m"], check=True)


@pytest.mark.parametrize(
    "name",
    [
        "mlperf_tiny_kws_int8.tflite",
        "mnist_lstm_float32.tflite",
        "dtln_stage2_dynamic_range.tflite",
        "selfie_segmentation_float16.tflite",
        "silero_vad_opset15.onnx",
    ],
)
def test_a_real_model_gives_the_same_outputs(name, models, tmp_path):
    inputs, _ = read_sample(models / name)
    session = armpy.load(models / name, ["CpuRef"])
    expected = session.run(inputs)
    session.save(tmp_path / "m")
    assert_outputs_match(armpy.load(tmp_path / "m", ["CpuRef"]).run(inputs), expected, tolerance=0)
