import json
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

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


def test_compare_gates_on_stored_outputs(command):
    image = np.random.default_rng(0).random((1, 1, 8, 8), np.float32)
    logits, y = ReferenceEvaluator(str(DIGITS)).run(["logits", "probabilities"], {"image": image})
    np.savez("good.npz", **{"in:image": image, "out:probabilities": y, "logits": logits})
    np.savez("bad.npz", **{"in:image": image, "out:probabilities": y, "logits": logits + 1})
    assert command("compare", *MODEL, "-r", "good.npz", "--layers").code == 0
    assert "First to diverge: Gemm 'logits'" in command("compare", *MODEL, "-r", "bad.npz").out
    result = command("compare", *MODEL, "-r", "bad.npz", "--json")
    assert (result.code, json.loads(result.out)["first_divergence"]["layer"]) == (3, "logits")
    assert command("compare", *MODEL, "-r", "bad.npz", "--atol", 2).code == 0


def test_compare_says_when_stored_outputs_meet_made_up_inputs(command):
    np.savez("outputs.npz", probabilities=np.ones((1, 10), "f"))
    np.save("x.npy", np.zeros((1, 1, 8, 8), "f"))
    compare = ("compare", *MODEL, "-r", "outputs.npz")
    assert "made up" in command(*compare, "--shape", "image=1,1,8,8").err
    assert "made up" not in command(*compare, "-i", "x.npy").err


@pytest.mark.parametrize("content", [None, b"text", b"PK damaged"])
def test_compare_names_a_bad_reference_file(command, content):
    if content:
        Path("r.npz").write_bytes(content)
    result = command("compare", *MODEL, "-r", "r.npz")
    assert (result.code, "r.npz" in result.err) == (1, True)


def test_a_saved_model_is_inspected_in_its_saved_shape(command):
    command("convert", DIGITS, "-o", "m.armpy", "--shape", "image=2,1,8,8")
    result = command("inspect", "m.armpy", "-b", "CpuRef")
    assert (result.code, "float32[2, 10]" in result.out) == (0, True)
