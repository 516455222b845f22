"""No mistake, failure or Ctrl-C costs a file that was there before."""

import os
import shutil
import signal
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import armpy

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
MODEL = ("model.onnx", "-b", "CpuRef")
SAMPLE = ("-i", "image=in/a=1.npy")
WRITERS = {
    "run": ("run", *MODEL, *SAMPLE, "-o"),
    "folder": ("run", *MODEL, "-i", "in", "-o"),
    "inspect": ("inspect", *MODEL, *SAMPLE, "--dot"),
    "profile": ("profile", *MODEL, *SAMPLE, "--runs", 1, "--trace"),
    "convert": ("convert", "model.onnx", "--shape", "image=[1, 1, 8, 8]", "-o"),
    "layer-tests": ("layer-tests", "-b", "CpuRef", "-k", "Rank", "--junit"),
}


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def before(command):
    shutil.copy(EXAMPLES / "digits.onnx", "model.onnx")
    Path("in").mkdir()
    np.save("in/a=1.npy", np.zeros((1, 1, 8, 8), "f"))
    Path("older").write_text("precious")
    return contents()


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk(command, before, monkeypatch, writer):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    result = command(*WRITERS[writer], "older")
    assert (result.code, contents()) == (1, before)
    assert "cannot write older: No space left" in result.err


@pytest.mark.parametrize("writer", WRITERS)
def test_ctrl_c(command, before, monkeypatch, writer):
    monkeypatch.setattr(os, "fsync", lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert (command(*WRITERS[writer], "older").code, contents()) == (130, before)


@pytest.mark.parametrize("writer", ["run", "inspect", "profile"])
@pytest.mark.parametrize(
    ("path", "problem"), [("in/../model.onnx", "the model itself"), ("in/a=1.npy", "an input too")]
)
def test_what_is_read_is_not_overwritten(command, before, writer, path, problem):
    result = command(*WRITERS[writer], path)
    assert (result.code, problem in result.err, contents()) == (1, True, before)


def test_a_folder_in_which_every_file_fails(command, before):
    Path("in/a=1.npy").write_text("no array")
    result = command(*WRITERS["folder"], "older")
    assert (result.code, Path("older").read_text()) == (1, "precious")
    assert "Saved" not in result.out


def test_running_out_of_memory(command, before, monkeypatch):
    monkeypatch.setattr(armpy.Session, "run", lambda *_: bytes(2**62))
    result = command(*WRITERS["folder"], "older")
    assert (result.code, "out of memory" in result.err, contents()) == (1, True, before)


def test_ctrl_c_while_the_command_starts(command, monkeypatch):
    def interrupt(name):
        raise KeyboardInterrupt

    monkeypatch.setitem(sys.modules, "armpy_cli.application", types.ModuleType("slow"))
    sys.modules["armpy_cli.application"].__getattr__ = interrupt
    assert command("backends").code == 130
