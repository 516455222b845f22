import json
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import armpy

DIGITS = Path(__file__).parents[3] / "docs/examples/digits.onnx"
MODEL = (DIGITS, "-b", "CpuRef")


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


@pytest.mark.parametrize(
    ("dtype", "flag", "applies"),
    [
        ("float32", "--steps=3", False),
        ("int64", "--steps=3", False),
        ("int8", "--steps=3", True),
        ("int8", "--rtol=0.1", False),
        ("int8", "--equal-nan", False),
        ("float32", "--atol=1", True),
    ],
)
def test_a_tolerance_that_bounds_no_tensor_is_refused(command, dtype, flag, applies):
    network = armpy.Network()
    network.add_output("y", -network.add_input("x", armpy.TensorInfo((1,), dtype)))
    armpy.load(network, "CpuRef").save("m.armpy")
    np.savez("r.npz", **{"in:x": np.array([1], dtype), "y": np.array([-1], dtype)})
    result = command("compare", "m.armpy", "-b", "CpuRef", "-r", "r.npz", flag)
    assert (result.code, "cannot apply" in result.err) == ((0, False) if applies else (1, True))
