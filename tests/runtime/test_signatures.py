"""Signatures, chosen outputs, declared shapes and metadata."""

import pickle

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

import armpy
from armpy import InputError
from armpy.formats.saved import convert
from support.onnx_models import parsed_model
from support.tflite_builder import ModelBuilder, two_signatures

X = np.float32([1, -2, 3])


@pytest.fixture(params=["tflite", "saved", "pickled"])
def session(request, tmp_path):
    source = two_signatures()
    if request.param == "saved":
        convert(source, tmp_path / "m.armpy")
        source = tmp_path / "m.armpy"
    session = armpy.load(source, "CpuRef")
    return pickle.loads(pickle.dumps(session)) if request.param == "pickled" else session


def test_each_signature_runs_with_its_own_names(session):
    peer = Interpreter(model_content=two_signatures())
    listed = {
        key: {"inputs": sorted(each.inputs), "outputs": sorted(each.outputs)}
        for key, each in session.signatures.items()
    }
    assert listed == peer.get_signature_list()
    for key, feed in (
        ("encode", {"a": X}),
        ("decode", {"a": X, "b": 2 * X}),
        ("encode", {"a": -X}),
    ):
        np.testing.assert_equal(
            session.run(feed, signature=key), peer.get_signature_runner(key)(**feed)
        )
    assert session.metadata == {"author": "Zoë"}


def test_a_signature_takes_outputs_and_out_and_may_be_submitted(session):
    out = np.zeros(3, np.float32)
    future = session.submit({"a": X, "b": X}, signature="decode", outputs=["sum"], out=out)
    assert list(future.result()) == ["sum"]
    assert (out.tolist(), len(session.placement)) == ([2, -4, 6], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"signature": "nope"}, "no signature 'nope'; its signatures: 'decode', 'encode'"),
        ({"signature": "decode"}, "input 'b' is missing"),
        ({"signature": "encode", "outputs": ["sum"]}, "no output 'sum'; it gives 'negated'"),
        ({"outputs": 3}, "no output 3"),
        ({"outputs": []}, "at least one output"),
    ],
)
def test_a_wrong_name_is_told(session, arguments, message):
    with pytest.raises(InputError, match=message):
        session.run({"a": X}, **arguments)


def two_outputs():
    model = parsed_model("""
        (float[3] x, int64[1] at) => (float[3] twice, float[1] item, int64[1, n] found) {
            twice = Add(x, x)
            item = Gather(x, at)
            found = NonZero(x)
        }""")
    onnx.helper.set_model_props(model, {"labels": "cat\ndog"})
    return model.SerializeToString()


def test_only_the_work_for_the_chosen_outputs_is_done():
    session, feed = armpy.load(two_outputs(), "CpuRef"), {"x": X, "at": [7]}
    assert session.run(feed, outputs=["twice"])["twice"].tolist() == [2, -4, 6]
    assert len(session.placement) == 1
    assert list(session.run(feed, outputs=["found", "twice"])) == ["found", "twice"]
    with pytest.raises(InputError, match="index"):
        session.run(feed)
    assert (session.metadata, session.signatures) == ({"labels": "cat\ndog"}, {})


def test_a_state_goes_on_whichever_outputs_are_chosen():
    network = armpy.Network()
    count = network.add_state("count", np.int32(0)) + 1
    for name, tensor in (("count", count), ("a", count), ("b", -count)):
        network.add_output(name, tensor)
    session = armpy.load(network, "CpuRef")
    found = [session.run(outputs=names) for names in (["a"], ["b"], None)]
    assert found == [{"a": 1}, {"b": -2}, {"a": 3, "b": -3}]


def negation():
    builder = ModelBuilder()
    x, y = builder.input(X, name="x"), builder.tensor((3,), name="y")
    builder.operator("NEG", [x], [y])
    return builder.finish(y)


def test_declared_shapes_can_be_overridden_or_freed():
    session = pickle.loads(pickle.dumps(armpy.load(negation(), "CpuRef", shapes={"x": (2, 2)})))
    assert (session.inputs["x"].shape, session.outputs["y"].shape) == ((2, 2), (2, 2))
    assert session.run(np.eye(2))["y"].tolist() == [[-1, 0], [0, -1]]
    with pytest.raises(InputError, match=r"\(2, 2\) is expected"):
        session.run(X)
    free = armpy.load(negation(), "CpuRef", shapes={"x": [-1]})
    assert [len(free.run(np.ones(size))["y"]) for size in (5, 1)] == [5, 1]


def test_a_sequence_stays_one_when_the_inputs_are_resized():
    model = parsed_model("(float[n] x) => (seq(float[n]) y) { y = SequenceConstruct(x, x) }")
    session = armpy.load(model.SerializeToString(), "CpuRef", shapes={"x": [3]})
    np.testing.assert_equal(session.run(X)["y"], [X, X])


def test_a_signatures_input_can_be_resized():
    session = armpy.load(two_signatures(), "CpuRef", shapes={"a": [1], "b": [2]})
    assert session.signatures["decode"].outputs["sum"].shape == (2,)
    assert session.run({"a": [1], "b": [1, 2]}, signature="decode")["sum"].tolist() == [2, 3]


@pytest.mark.parametrize("shapes", [{"z": [1]}, {"x": 4}, {"x": [1.5]}, {"x": [-2]}, [(2,)]])
def test_wrong_shapes_are_refused(shapes):
    with pytest.raises(InputError, match=r"no input 'z'|no shape|a dict"):
        armpy.load(negation(), "CpuRef", shapes=shapes)
