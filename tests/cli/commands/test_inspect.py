import json
from pathlib import Path

from support.tflite_builder import two_signatures

DIGITS = Path(__file__).parents[3] / "docs/examples/digits.onnx"
MODEL = (DIGITS, "-b", "CpuRef")


def test_inspect_shows_free_sizes(command, free_image):
    result = command("inspect", free_image, "-b", "CpuRef")
    assert (result.code, "y: float32[n, 3, h, w]" in result.out) == (0, True)


def test_inspect_lists_signatures_and_metadata(command):
    Path("m.tflite").write_bytes(two_signatures())
    out = command("inspect", "m.tflite", "-b", "CpuRef", "--signature", "decode").out
    for line in ("Signature encode: a -> negated", "Metadata author: Zoë", "product: float32[3]"):
        assert line in out


def test_inspect_reports(command):
    result = command("inspect", *MODEL)
    assert result.code == 0
    assert "Parameters: 9,930" in result.out
    assert "for image [1, 1, 8, 8]" in result.out
    assert "CpuRef" in command("inspect", *MODEL, "--shape", "image=1,1,8,8", "--layers").out
    result = command("inspect", *MODEL, "--shape", "image=1,1,8,8", "--json", "--dot", "g.dot")
    assert (result.code, json.loads(result.out)["outputs"]["probabilities"]["shape"]) == (
        0,
        [1, 10],
    )
    assert Path("g.dot").read_text().startswith("digraph")
    assert command("inspect", *MODEL, "--shape", "image=1,2,8,8").code == 1


def test_a_saved_model_is_inspected_in_its_saved_shape(command):
    command("convert", DIGITS, "-o", "m.armpy", "--shape", "image=2,1,8,8")
    result = command("inspect", "m.armpy", "-b", "CpuRef")
    assert (result.code, "for image [2, 1, 8, 8]" in result.out) == (0, True)
