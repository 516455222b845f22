import json
from pathlib import Path

DIGITS = Path(__file__).parents[3] / "docs/examples/digits.onnx"
MODEL = (DIGITS, "-b", "CpuRef")


def test_inspect_fails_while_a_shape_is_missing(command, free_image):
    result = command("inspect", free_image, "-b", "CpuRef")
    assert result.code == 3
    assert "Relu" in result.out
    assert "a shape for input 'x'" in result.out


def test_inspect_reports(command):
    result = command("inspect", *MODEL)
    assert result.code == 0
    assert "Parameters: 9,930" in result.out
    assert "for a batch of 1" in result.out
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
    assert (result.code, "float32[2, 10]" in result.out) == (0, True)
