"""Runs the scripts of docs/examples, on CpuRef because OpenCL is not the subject."""

import contextlib
import functools
import os
import runpy
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest

import armpy

EXAMPLES = Path(__file__).parents[1] / "docs/examples"


@pytest.fixture(autouse=True)
def on_the_reference(monkeypatch):
    monkeypatch.setattr(armpy, "load", functools.partial(armpy.load, backends=["CpuRef"]))


@pytest.fixture
def printed(capsys, monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr("sys.argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script))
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
