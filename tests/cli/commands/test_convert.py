import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import armpy
from support.onnx_models import node_model
from support.tflite_builder import two_signatures

DIGITS = Path(__file__).parents[3] / "docs/examples/digits.onnx"


def test_each_shape_is_saved(command):
    shapes = ["--shape", "image=1,1,8,8", "--shape", "image=3,1,8,8"]
    result = command("convert", DIGITS, "-o", "m.armpy", "--json", *shapes)
    assert result.code == 0
    assert json.loads(result.out)["shapes"] == [{"image": [n, 1, 8, 8]} for n in (1, 3)]
    x = np.random.default_rng(0).random((3, 1, 8, 8), np.float32)
    saved, original = (armpy.load(each, ["CpuRef"]).run(x) for each in ("m.armpy", DIGITS))
    np.testing.assert_equal(saved, original)


@pytest.mark.parametrize(("size", "shape"), [((9, 7), [1, 3, 4, 6]), ((5, 2), [1, 3, 2, 5])])
def test_an_image_is_fitted_to_a_saved_shape(command, free_image, size, shape):
    shapes = [f"--shape=x={sizes}" for sizes in ("8,3,9,9", "1,3,4,6", "1,3,2,5")]
    assert command("convert", free_image, "m.armpy", *shapes).code == 0
    Image.new("RGB", size).save("picture.png")
    result = command("run", "m.armpy", "-i", "picture.png", "-b", "CpuRef", "--json")
    assert json.loads(result.out)["outputs"]["y"]["shape"] == shape
    assert command("profile", "m.armpy", "-i", "picture.png", "-b", "CpuRef").code == 0


def test_free_sizes_need_no_shape_and_stay_free(command, free_image):
    report = json.loads(command("convert", DIGITS, "m.armpy", "--json").out)
    assert report["shapes"] == [{"image": [1, 1, 8, 8]}]
    assert command("convert", free_image, "other.armpy").code == 0
    Image.new("RGB", (9, 7)).save("picture.png")
    result = command("run", "other.armpy", "-i", "picture.png", "-b", "CpuRef", "--json")
    assert json.loads(result.out)["outputs"]["y"]["shape"] == [1, 3, 7, 9]


def test_each_command_takes_a_signature_some_outputs_and_other_shapes(command):
    Path("m.tflite").write_bytes(two_signatures())
    np.savez("in.npz", a=np.float32([1, 2]), b=np.float32([3, 4]))
    np.savez("sum.npz", sum=np.float32([4, 6]))
    flags = ["m.tflite", "-b", "CpuRef", "--signature", "decode", "--only", "sum"]
    flags += ["--shape", "a=2", "--shape", "b=2"]
    outputs = json.loads(command("run", *flags, "-i", "in.npz", "--json").out)["outputs"]
    assert {name: each["values"] for name, each in outputs.items()} == {"sum": [4, 6]}
    assert command("compare", *flags, "-i", "in.npz", "-r", "sum.npz").code == 0
    assert command("profile", *flags).code == 0


def test_a_free_batch_follows_that_of_a_given_input(command):
    text = """<ir_version: 8, opset_import: ["": 17]>
    add (float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Add(a, b) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    report = json.loads(command("convert", "m.onnx", "--shape", "b=5,2", "--json").out)
    assert report["shapes"] == [{"a": [5, 2], "b": [5, 2]}]
    np.save("b.npy", np.ones((4, 2), np.float32))
    report = json.loads(command("inspect", "m.onnx", "-b", "CpuRef", "-i", "b=b.npy", "--json").out)
    assert report["inputs"]["a"]["shape"] == [4, 2]


def test_an_input_that_decides_a_shape_needs_no_value(command):
    model, inputs = node_model("Reshape", 17, (6,), np.int64([2, 3]))
    onnx.save(model, "m.onnx")
    assert command("convert", "m.onnx").code == 0
    session = armpy.load("m.armpy", ["CpuRef"])
    for shape in ([2, 3], [6, 1], [-1, 2], [0, 1]):
        [y] = session.run(inputs | {"x1": shape}).values()
        np.testing.assert_array_equal(y, inputs["x0"].reshape([size or 6 for size in shape]))


def test_an_input_that_chooses_many_axes_takes_an_example(command):
    model, inputs = node_model("Unsqueeze", 17, (6,), np.int64([0, 2, 3]))
    onnx.save(model, "m.onnx")
    assert "give the value" in command("convert", "m.onnx").err
    assert "cannot hold" in command("convert", "m.onnx", "--value", "x1=[0,2.5,3]").err
    assert command("convert", "m.onnx", "--value", "x1=[0,2,3]").code == 0
    [y] = armpy.load("m.armpy", ["CpuRef"]).run(inputs).values()
    assert y.shape == (1, 6, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["m", "--shape", "x=1"], "no input 'x'"),
        (["m", "--shape", "image=1,2"], "cannot be (1, 2)"),
        (["m", "--shape", "image=99999999999,1,8,8"], "above the limit"),
        (["m", "--value", "image"], "NAME=JSON"),
        (["absent/m", "--shape", "image=1,1,8,8"], "cannot write"),
        ([".", "--shape", "image=1,1,8,8"], "not a regular file"),
        ([DIGITS], "the model itself"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(command, tmp_path, arguments, message):
    result = command("convert", DIGITS, *arguments)
    assert (result.code, list(tmp_path.iterdir())) == (1, [])
    assert message in result.err
