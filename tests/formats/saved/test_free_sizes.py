"""Saved files keep sizes free."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import armpy
from armpy.formats.saved import convert, save_model
from armpy.sizes import example
from support.free_models import FunctionModel
from support.graphs import noise
from support.onnx_models import parsed_model

#: `MODEL`, as the first release that wrote version 2 converted it. Never write it again.
VERSION_2 = Path(__file__).with_name("version_2.armpy")
MODEL = parsed_model("""
    (float[n, 1, w] x, int64 rate, int64 steps)
        => (float[a, b, c] pooled, int64[3, k] found, float[n, 1, w] scaled, float[g] grown) {
        pooled = MaxPool <kernel_shape = [3], strides = [2], auto_pad = "SAME_UPPER"> (x)
        positive = Relu(x)
        found = NonZero(positive)
        usual = Constant <value = int64 {16000}> ()
        is_usual = Equal(rate, usual)
        scaled = If(is_usual) <
            then_branch = a () => (float[n, 1, w] y) { y = Neg(x) },
            else_branch = b () => (float[n, 1, w] y) { y = Add(x, x) }>
        first = Constant <value = float[1] {1}> ()
        grown = Loop(steps, "", first) <body = step (int64 i, bool going, float[s] held)
            => (bool on, float[t] next) {
            on = Identity(going)
            total = ReduceSum(held)
            next = Concat <axis = 0> (held, total)
        }>
    }""")
onnx.helper.set_model_props(MODEL, {"purpose": "a test"})


@pytest.mark.parametrize("fresh", [False, True], ids=["version 2", "this version"])
def test_a_file_runs_on_sizes_counts_and_branches_that_it_was_not_shown(fresh, tmp_path):
    if fresh:
        convert(MODEL.SerializeToString(), tmp_path / "m")
    session = armpy.load(tmp_path / "m" if fresh else VERSION_2, "CpuRef")
    peer = onnxruntime.InferenceSession(MODEL.SerializeToString())
    requests = [
        (noise(2, 1, 9), 16000, 3),
        (noise(1, 1, 4), 8000, 0),
        (-np.ones((3, 1, 300), np.float32), 16000, 1),
        (np.ones((1, 1, 3), np.float32), 44100, 5),
    ]
    for x, rate, steps in requests:
        feed = {"x": x, "rate": np.array(rate), "steps": np.array(steps)}
        for found, expected in zip(session.run(feed).values(), peer.run(None, feed), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    assert (session.metadata, session.saved_shapes) == ({"purpose": "a test"}, [])


def test_a_size_that_the_model_cannot_take_is_named(tmp_path):
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((network.sizes.add_size("length", 3),)))
    network.add_output("y", x + network.add_constant(np.arange(8, dtype=np.float32))[: x.size])
    convert(network, tmp_path / "m")
    session = armpy.load(tmp_path / "m", "CpuRef")
    assert session.run(np.ones(8))["y"].tolist() == list(range(1, 9))
    with pytest.raises(armpy.InputError, match=r"not saved for 'x' of shape \(9,\).*length"):
        session.run(np.ones(9))


def test_shapes_that_differ_from_the_declared_one_become_free(tmp_path):
    model = parsed_model("(float[1, 2] x) => (float[1, 2] y) { y = Neg(x) }").SerializeToString()
    convert(model, tmp_path / "m", [{"x": (3, 4)}, {"x": (5, 4)}])
    session = armpy.load(tmp_path / "m", "CpuRef")
    assert (session.inputs["x"].shape, session.run(np.ones((9, 4)))["y"].sum()) == (("?", 4), -36)


def content(graph):
    return parsed_model(graph).SerializeToString()


def reopened(session, path):
    session.save(path)
    return armpy.load(path, "CpuRef")


def test_a_file_that_is_opened_with_other_shapes_can_be_saved_again(tmp_path):
    convert(content("(float[n] x) => (float[n] y) { y = Neg(x) }"), tmp_path / "m", [{"x": [7]}])
    session = armpy.load(tmp_path / "m", "CpuRef", shapes={"x": [2]})
    again = reopened(session, tmp_path / "again")
    assert (session.outputs["y"].shape, again.saved_shapes) == ((2,), [{"x": (2,)}])
    assert again.run([1, 2])["y"].tolist() == [-1, -2]


def test_axes_of_one_name_may_differ_as_in_the_original(tmp_path):
    convert(content("(float[n, n] x) => (float[n, n] y) { y = Transpose(x) }"), tmp_path / "m")
    session = armpy.load(tmp_path / "m", "CpuRef")
    for each in (session, reopened(session, tmp_path / "again")):
        assert each.run([[1, 2]])["y"].tolist() == [[1], [2]]


SUM = "ReduceSum <keepdims = 0> (x, axes)"


@pytest.mark.parametrize("choices", [[[0], [2], [-1], [-3]], [[0, 1], [-1, 0]]])
def test_an_input_that_chooses_axes_needs_no_example(choices, tmp_path):
    inputs = f"float[a, b, c] x, int64[{len(choices[0])}] axes"
    convert(content(f"({inputs}) => (float[] y) {{ y = {SUM} }}"), tmp_path / "m")
    session, x = armpy.load(tmp_path / "m", "CpuRef"), np.arange(24.0).reshape(2, 3, 4)
    for axes in choices:
        assert session.run({"x": x, "axes": axes})["y"].tolist() == x.sum(tuple(axes)).tolist()


@pytest.mark.parametrize(
    ("node", "outputs"),
    [
        (f"y = {SUM}", ["y"]),
        (
            f"""y = If(is_positive) <
                then_branch = a () => (float[] found) {{ found = {SUM} }},
                else_branch = b () => (float[] found) {{ found = Neg(x) }}>
            """,
            None,
        ),
    ],
    ids=["for one output", "in a branch"],
)
def test_a_file_runs_on_the_values_that_its_session_ran_on(node, outputs, tmp_path):
    model = content(f"""
        (float[a, b, c] x, int64[3] axes, float level) => (float[] y, float[a, b, c] z) {{
            is_positive = Cast <to = 9> (level)
            {node}
            z = Neg(x)
        }}""")
    session, feed = armpy.load(model, "CpuRef"), {"x": np.ones((2, 3, 4)), "axes": [2, 0, 1]}
    session.run(feed | {"level": 1.0}, outputs=outputs)
    assert reopened(session, tmp_path / "m").run(feed | {"level": 1.0})["y"] == 24


def test_each_example_is_listed_once(tmp_path):
    session = armpy.load(content("(float[n] x) => (int64[1, k] y) { y = NonZero(x) }"), "CpuRef")
    session.run([1, 1])
    session.run([0, 0])
    assert reopened(session, tmp_path / "m").saved_shapes == [{"x": (2,)}]


def test_an_empty_input_that_the_model_refuses_is_tried_only_once(tmp_path):
    lengths = []

    def function(x, y):
        lengths.append(example(x.size))
        if x.size == 0:
            raise armpy.ModelError("it is empty")
        return y if y.size == 1 else -y

    save_model(FunctionModel(function, ("n",), ("m",)), {}, tmp_path / "m")
    session = armpy.load(tmp_path / "m", "CpuRef")
    results = [session.run({"x0": [1], "x1": y})["y"].tolist() for y in ([1], [1, 2])]
    assert results == [[1], [-1, -2]]
    assert lengths.count(0) == 1


def test_converting_finds_the_sizes_that_only_the_layers_fix(tmp_path):
    model = parsed_model("""
        (float[1, past, size] cache, float[1, new, 3] rows, float[1, total, 1] mask)
            => (float[1, total, 3] y) {
            all = Concat <axis = 1> (cache, rows)
            y = Mul(all, mask)
        }""")
    convert(model.SerializeToString(), tmp_path / "m")
    feeds = {"cache": np.ones((1, 2, 3)), "rows": np.ones((1, 1, 3)), "mask": [[[1], [2], [3]]]}
    session = armpy.load(tmp_path / "m", "CpuRef")
    assert session.run(feeds)["y"][0, :, 0].tolist() == [1, 2, 3]
    feeds |= {"cache": np.ones((1, 0, 3)), "rows": np.ones((1, 3, 3))}
    assert session.run(feeds)["y"][0, :, 0].tolist() == [1, 2, 3]
