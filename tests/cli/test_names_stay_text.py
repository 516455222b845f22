"""Names from a model or a file stay text in all that a command prints or writes."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from support.onnx_models import make_graph, make_model, value_info

ODD = "../../[/red]\"'\x1b[2J\r\nerror: */ // # \\N &lt; {0} %s 猫=1"
SHOWN = "../../[/red]\"'\\x1b[2J\\r\\nerror: */ // # \\N &lt; {0} %s 猫=1"
INPUT, INNER, OUTPUT, LAYER = (f"{ODD} {role}" for role in ("in", "inner", "out", "layer"))
FILE = "a" + ODD.replace("/", "|")
MODEL = (f"{FILE}.onnx", "-b", "CpuRef")
SHAPE = ("--shape", f"{INPUT}=1,3")


@pytest.fixture(autouse=True)
def files(command):
    nodes = [make_node("Softmax", [INPUT], [INNER], LAYER), make_node("Flatten", [INNER], [OUTPUT])]
    graph = make_graph(nodes, [value_info(INPUT, [1, ODD])], [OUTPUT])
    onnx.save(make_model(graph), MODEL[0])
    Path("in").mkdir()
    np.save(f"in/{FILE}.npy", np.log(np.float32([[1, 2, 5]])))
    np.savez("wrong.npz", **{INNER: np.ones((1, 3), "f")})
    Path("labels.txt").write_text("[/red]\n\x1b[2J\n猫\n", "utf-8")


@pytest.mark.parametrize(
    ("arguments", "code", "name"),
    [
        (("inspect", *MODEL), 0, "in"),
        (("inspect", *MODEL, *SHAPE, "--layers"), 0, "layer"),
        (("run", *MODEL, "-i", f"{INPUT}=in/{FILE}.npy", "--labels", "labels.txt"), 0, "out"),
        (("run", *MODEL, "-i", "in"), 0, "out"),
        (("run", *MODEL, "-i", f"{FILE}.absent"), 1, None),
        (("compare", *MODEL, *SHAPE, "-r", "wrong.npz", "--layers"), 3, "layer"),
        (("profile", *MODEL, *SHAPE, "--runs", 1), 0, "layer"),
        (("profile", *MODEL), 1, None),
        (("bench", *MODEL, "--shape", f"{INPUT}=2,3,4"), 1, None),
        (("convert", MODEL[0], *SHAPE), 0, "in"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_on_the_terminal(command, arguments, code, name):
    result = command(*arguments)
    assert result.code == code
    assert name is None or f"{SHOWN} {name}" in result.out
    lines = (result.out + result.err).split("\n")
    assert all(line.isprintable() for line in lines)
    assert sum(line.startswith("error:") for line in lines) == (code == 1)


def test_in_json(command):
    def report(*arguments):
        return json.loads(command(*arguments, "--json").out)

    assert report("inspect", *MODEL)["inputs"][INPUT]["shape"] == [1, ODD]
    assert report("convert", MODEL[0], *SHAPE)["shapes"] == [{INPUT: [1, 3]}]
    first = report("compare", *MODEL, *SHAPE, "-r", "wrong.npz")["first_divergence"]
    assert (first["layer"], first["tensor"]) == (LAYER, INNER)
    line = report("run", f"{FILE}.armpy", "-b", "CpuRef", "-i", "in")
    assert line["file"] == f"{FILE}.npy"
    assert line["outputs"][OUTPUT]["values"] == pytest.approx([1 / 8, 2 / 8, 5 / 8])


def test_in_files(command):
    before = set(Path().rglob("*"))
    command("run", *MODEL, "-i", "in", "-o", "out.npz")
    command("profile", *MODEL, *SHAPE, "--runs", 1, "--trace", "trace.json")
    command("inspect", *MODEL, *SHAPE, "--dot", "graph.dot")
    assert set(map(str, set(Path().rglob("*")) - before)) == {"out.npz", "trace.json", "graph.dot"}
    with np.load("out.npz") as saved:
        assert list(saved) == [f"{FILE}.npy/{OUTPUT}"]
    assert LAYER in [x["name"] for x in json.loads(Path("trace.json").read_text())["traceEvents"]]
    statement = r'  n\d (-> n\d \[|\[shape=\w+, )label="([^"\\]|\\["\\n])*"\];'
    _, *statements, _ = Path("graph.dot").read_text("utf-8").splitlines()
    assert [bool(re.fullmatch(statement, each)) for each in statements] == [True] * 7


def test_a_file_name_that_is_not_unicode(command):
    try:
        Path(f"in/{FILE}.npy").rename(os.fsdecode(b"in/caf\xe9.npy"))
    except OSError:
        pytest.skip("this file system takes only Unicode names")
    assert "File: caf\\udce9.npy" in command("run", *MODEL, "-i", "in", "-o", "out.npz").out
    with np.load("out.npz") as saved:
        assert list(saved) == [f"caf\\udce9.npy/{OUTPUT}"]


def test_the_suggested_shape_flag_can_be_pasted(command):
    graph = make_graph([make_node("Relu", ["it's $x"], ["y"])], [value_info("it's $x", ["n", "m"])])
    onnx.save(make_model(graph), "m.onnx")
    advice = command("profile", "m.onnx", "-b", "CpuRef").err.split("as in")[1]
    flags = shlex.split(advice.replace("N", "2"))
    assert command("profile", "m.onnx", "-b", "CpuRef", *flags).code == 0
