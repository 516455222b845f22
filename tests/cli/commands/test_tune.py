import json
from pathlib import Path

import pytest
from onnx import parser, save

from armpy_opencl.schedule.scheduler import Scheduler
from armpy_opencl.tuning import tuner

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
product (float[N, 16] x) => (float[N, 32] y) {
    shape = Constant <value = int64[2] {16, 32}> ()
    w = ConstantOfShape <value = float[1] {0.5}> (shape)
    y = MatMul (x, w)
}
"""
TUNE = ("tune", "model.onnx", "--file", "t.json")


@pytest.fixture(autouse=True)
def model(opencl, command, monkeypatch):
    offered = Scheduler.candidates
    monkeypatch.setattr(Scheduler, "candidates", lambda *given: offered(*given)[:2])
    save(parser.parse_model(MODEL), "model.onnx")


def test_a_model_is_tuned_and_reported(command):
    first = command(*TUNE, "--shape", "x=8,16", "--budget", "inf", "--json")
    report = json.loads(first.out)
    assert report["complete"]
    assert [(each["shapes"], each["tried"]) for each in report["layers"]] == [("8x16 * 16x32", 1)]
    assert json.loads(Path("t.json").read_text())["version"] == 1
    again = command(*TUNE, "--shape", "x=8x16")
    assert again.code == 0
    assert "8x16 * 16x32    1/1" in again.out
    assert "1x16 * 16x32" in command(*TUNE).out  # a free batch is 1 by default


def test_an_interruption_says_how_to_resume(command, monkeypatch):
    def interrupt(*samplers):
        raise KeyboardInterrupt

    monkeypatch.setattr(tuner, "clear_speedup", interrupt)
    result = command(*TUNE, "--shape", "x=8,16", "--budget", "inf")
    assert result.code == 130
    assert "resume" in result.err


def test_the_model_is_not_taken_for_the_tuning_file(command):
    Path("t.json").symlink_to("model.onnx")
    before = Path("model.onnx").read_bytes()
    result = command(*TUNE)
    assert (result.code, "no tuning file" in result.err) == (1, True)
    assert [each.read_bytes() for each in Path().iterdir()] == [before] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 8,16", "NAME=SIZES"),
        ("--shape z=8,16", "no input 'z'"),
        ("--shape x=8,16,1", "cannot have the shape"),
        ("--shape x=8,16 --budget 0", "above 0"),
        ("--shape x=8,16 --budget nan", "budget in seconds"),
        ("--shape x=8,16 --file .", "cannot write"),
        ("--shape x=8,16 --option CpuRef.a=1", "only GpuAcc"),
        ("--file a.json --option GpuAcc.tuning_file=b.json", "different files"),
        ("--option GpuAcc.tune=5", "--budget sets"),
    ],
)
def test_mistakes_are_named(command, arguments, message):
    result = command(*TUNE, *arguments.split())
    assert result.code == 1
    assert message in result.err
