import json
from pathlib import Path

import onnx
import pytest

EXAMPLES = Path(__file__).parents[3] / "docs/examples"
DIGITS = EXAMPLES / "digits.onnx"


def test_profile_reports_the_models_own_layers(command):
    flags = ("-b", "CpuRef", "--shape", "image=2,1,8,8", "--runs", 1, "--trace", "t.json", "--json")
    report = json.loads(command("profile", DIGITS, *flags).out)
    names = [each["name"] for each in report["layers"] if each["kind"] != "Copy"]
    own = {node.name or node.output[0]: node.op_type for node in onnx.load(DIGITS).graph.node}
    products = {name for name, kind in own.items() if kind in ("Conv", "Gemm", "MatMul")}
    assert set(names) <= set(own)
    assert {each["name"] for each in report["layers"] if each["gflops"]} == products != set()
    assert report["total_seconds"] == pytest.approx(sum(x["seconds"] for x in report["layers"]))
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [each["name"] for each in events if each["ph"] == "X"][1:-1] == names


def test_profile_sums_what_it_does_not_show(command):
    result = command("profile", DIGITS, "-b", "CpuRef", "-i", EXAMPLES / "digit.png", "--top", 2)
    shares = [float(word[:-1]) for word in result.out.split() if word.endswith("%")]
    assert len(shares) == 3
    assert sum(shares) == pytest.approx(100, abs=0.2)
    assert "Whole run:" in result.out


def test_free_sizes_other_than_the_batch_need_a_shape(command, free_image):
    result = command("profile", free_image, "-b", "CpuRef")
    assert result.code == 1
    assert "--shape x=N,3,N,N" in result.err


def test_a_saved_model_is_timed_in_its_first_shape(command):
    command("convert", DIGITS, "-o", "m.armpy", "--shape", "image=3,1,8,8")
    flags = ("-b", "CpuRef", "--runs", 1, "--json")
    saved = command("profile", "m.armpy", *flags)
    original = command("profile", DIGITS, "--shape", "image=3,1,8,8", *flags)
    counts = [sum(x["operations"] for x in json.loads(r.out)["layers"]) for r in (saved, original)]
    assert counts[0] == counts[1] > 0
    assert command("inspect", "m.armpy", "-b", "CpuRef").code == 0
