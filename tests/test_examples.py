"""Runs the scripts of docs/examples, on CpuRef because OpenCL is not the subject."""

import contextlib
import functools
import os
import runpy
import shutil
import struct
import types
import wave
from pathlib import Path

import numpy as np
import pytest

import armpy

EXAMPLES = Path(__file__).parents[1] / "docs/examples"


@pytest.fixture(autouse=True)
def on_the_reference(monkeypatch):
    monkeypatch.setattr(armpy, "load", functools.partial(armpy.load, backends=["CpuRef"]))
    monkeypatch.setattr(armpy, "Decoder", functools.partial(armpy.Decoder, backends=["CpuRef"]))


@pytest.fixture
def printed(capsys, monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr("sys.argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_classify_photo(printed, models):
    files = ("mobilenet_v2_uint8.tflite", "images/cat.jpg", "imagenet_labels.txt")
    lines = printed("classify_photo.py", *(models / file for file in files))
    assert any("tabby" in line for line in lines)


@contextlib.contextmanager
def downloading():
    pytest.importorskip("huggingface_hub")
    try:
        yield
    except OSError as error:
        if os.environ.get("ARMPY_TEST_MODELS"):
            raise
        pytest.skip(f"Hugging Face cannot be reached: {error}")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs the program espeak-ng")
def test_speak(printed, tmp_path):
    with downloading():
        printed("speak.py", "Hello, world.", tmp_path / "hello.wav")
    with wave.open(str(tmp_path / "hello.wav")) as file:
        sound = np.frombuffer(file.readframes(-1), np.int16) / 32768
        assert 0.6 < sound.size / file.getframerate() < 2.5
    # Speech is loud enough, and has most of its energy at low frequencies, unlike noise.
    assert sound.std() > 0.02 and np.diff(sound).std() < sound.std()


@pytest.fixture
def transcribe():
    pytest.importorskip("huggingface_hub")
    pytest.importorskip("tokenizers")
    return types.SimpleNamespace(**runpy.run_path(str(EXAMPLES / "transcribe.py")))


def wav_file(path, samples, width, kind=1, channels=1, rate=8000, extensible=False):
    frame = width * channels
    fields = (0xFFFE if extensible else kind, channels, rate, rate * frame, frame, 8 * width)
    form = (
        struct.pack("<HHIIHH", *fields)
        + struct.pack("<HHIH14x", 22, 8 * width, 0, kind) * extensible
    )
    chunks = ((b"fmt ", form), (b"LIST", b"odd"), (b"data", samples))
    body = b"".join(name + struct.pack("<I", len(x)) + x + bytes(len(x) % 2) for name, x in chunks)
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body)
    return path


@pytest.mark.parametrize(
    ("samples", "form"),
    [
        (bytes([192, 96]), {"width": 1}),
        (struct.pack("<4h", 8192, 24576, -16384, 0), {"width": 2, "channels": 2}),
        (bytes([0, 0, 0x40, 0, 0, 0xE0]), {"width": 3, "extensible": True}),
        (struct.pack("<2i", 2**30, -(2**29)), {"width": 4}),
        (struct.pack("<2f", 0.5, -0.25), {"width": 4, "kind": 3, "extensible": True}),
        (struct.pack("<2d", 0.5, -0.25), {"width": 8, "kind": 3}),
    ],
)
def test_transcribe_reads_each_kind_of_wav(transcribe, tmp_path, samples, form):
    sound, rate = transcribe.read_wav(wav_file(tmp_path / "a.wav", samples, **form))
    assert (sound.tolist(), rate) == ([0.5, -0.25], 8000)


def test_transcribe_refuses_other_files(transcribe, tmp_path):
    for path in EXAMPLES / "digit.png", wav_file(tmp_path / "mu-law.wav", b"ab", 1, kind=7):
        with pytest.raises(SystemExit, match="not a WAV file of integers or floats"):
            transcribe.read_wav(path)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_transcribe_computes_whispers_features(transcribe, rate):
    """The values are those of transformers' WhisperFeatureExtractor, at 16 kHz."""
    angles = 2 * np.pi * np.arange(2 * rate) / rate
    [bands] = transcribe.log_mel(np.sin(440 * angles) / 2 + np.sin(3000 * angles) / 8, rate)
    expected = [1.159, 1.349, 1.438, 1.294, 1.013, 0.989, -0.562]
    assert bands.shape == (80, 3000)
    np.testing.assert_allclose(bands[[9, 10, 11, 12, 54, 55, 30], 100], expected, atol=2e-3)


def test_transcribe_cuts_long_sound_at_a_pause(transcribe):
    sound = np.ones(7000)
    sound[2700:2720] = sound[5600:5620] = 0
    assert [len(each) for each in transcribe.pieces(sound, 100)] == [2705, 2905, 1390]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs the program espeak-ng")
def test_transcribe(printed, transcribe, tmp_path):
    """The same sentence twice, with a silence between that makes the sound longer than 30 s."""
    with downloading():
        printed("speak.py", "The children watched the river.", tmp_path / "once.wav")
        with wave.open(str(tmp_path / "once.wav")) as file:
            speech, rate = file.readframes(-1), file.getframerate()
        twice = wav_file(tmp_path / "twice.wav", speech + bytes(54 * rate) + speech, 2, rate=rate)
        lines = printed("transcribe.py", twice)
    assert len(lines) == 2 and all("children" in line and "river" in line for line in lines)


def test_embed_sentences(printed):
    pytest.importorskip("tokenizers")
    with downloading():
        lines = printed("embed_sentences.py")
    scores = [float(line.split()[0]) for line in lines]
    assert "Young cats" in lines[0] and scores[0] > 0.4 > 0.2 > scores[1]


def test_build_network(printed):
    assert printed("build_network.py") == [f"{a} xor {b} = {a ^ b}" for a in (0, 1) for b in (0, 1)]


def test_serve():
    testclient = pytest.importorskip("fastapi.testclient")
    with testclient.TestClient(runpy.run_path(str(EXAMPLES / "serve.py"))["app"]) as client:
        answer = client.post("/classify", content=(EXAMPLES / "digit.png").read_bytes())
        assert answer.json()["digit"] == 7
        assert client.post("/classify", content=b"no picture").status_code == 400
