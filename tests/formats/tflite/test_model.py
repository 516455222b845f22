"""What the importer makes of a file as a whole."""

import contextlib
import struct

import numpy as np
import pytest

import armpy
from armpy import Quantization
from armpy.formats.tflite import TfliteModel, registration
from armpy.network import Network
from support.tflite_builder import (
    Data,
    ModelBuilder,
    assert_matches_litert,
    options,
    run_litert,
    schema,
    single_operator,
)

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
WEIGHTS = np.array([[1, -2, 3], [-7, 5, 0]], np.int8)
#: Rounding these rows to 8 bits changes nothing.
LEVELS = np.array([[-127, 3, 50], [1, 127, -9]], np.float32)


def load(content):
    return armpy.load(content, backends=["CpuRef"])


def dense(weights=None):
    weights = weights or Data(WEIGHTS.astype(np.float32), constant=True)
    return single_operator("FULLY_CONNECTED", X, weights, None)


@pytest.fixture
def custom_operators(monkeypatch):
    monkeypatch.setattr(registration, "CUSTOM_OPERATORS", {})


def test_free_sizes_and_shapes_computed_in_the_graph():
    model = ModelBuilder()
    x = model.input(X, name="x", shape=(-1, 3))
    shape, flipped, y = model.tensor([2], "int32"), model.tensor([2], "int32"), model.tensor()
    model.operator("SHAPE", [x], [shape], options("Shape", out_type=2))
    model.operator("REVERSE_V2", [shape, model.constant(np.int32([0]))], [flipped])
    model.operator("RESHAPE", [x, flipped], [y])
    content = model.finish(y)
    session = load(content)
    assert session.inputs["x"].shape == ("?", 3)
    for values in (X, np.tile(X, (2, 1))):
        np.testing.assert_equal(session.run(values), run_litert(content, {"x": values}))


def test_an_axis_that_data_chooses_gets_a_plan_for_each_value():
    model = ModelBuilder()
    x = model.input(np.ones(99, np.int32), name="x")
    top, y = model.tensor([], "int32"), model.tensor([], "int32", name="y")
    model.operator("REDUCE_MAX", [x, model.constant(np.int32([0]))], [top])
    model.operator("EXPAND_DIMS", [x, top], [y])
    session = load(model.finish(y))
    shapes = [session.run(np.full(99, axis))["y"].shape for axis in (1, 0, 1)]
    assert shapes == [(99, 1), (1, 99), (99, 1)]
    with pytest.raises(armpy.ModelError, match="EXPAND_DIMS operator 'y'"):
        session.run(np.full(99, 5))


def test_an_input_of_unknown_rank():
    model = single_operator("ADD", np.array(1, np.float32), Data(X, constant=True))
    assert load(model.finish()).inputs["t0"].shape == ()  # this writer marks no ranks
    model.graph.tensors[1].hasRank = True
    content = model.finish()
    assert load(content).inputs["t0"].shape is None
    np.testing.assert_equal(load(content).run(X), run_litert(content, {"t0": X}))
    model.graph.tensors[0].hasRank = True
    assert load(model.finish()).inputs["t0"].shape == ()


def test_signature_names_are_aliases():
    model, signature, alias = dense(), schema.SignatureDefT(), schema.TensorMapT()
    alias.name, alias.tensorIndex = "features", 0
    signature.inputs, model.model.signatureDefs = [alias], [signature]
    session = load(model.finish())
    assert list(session.inputs) == ["t0"]
    np.testing.assert_equal(session.run({"features": X}), {"t2": X @ WEIGHTS.T})


def test_namesakes_and_nameless_tensors_are_told_apart():
    model = ModelBuilder()
    inner = model.tensor(name="x")
    a, b = model.input(X, name="x"), model.input(X, name="x")
    y, z = model.tensor(name=""), model.tensor(name="x_2")
    model.operator("SUB", [a, b], [inner])
    model.operator("NEG", [inner], [y])
    model.operator("ABS", [inner], [z])
    outputs = load(model.finish(y, z, y, a)).run({"x": X, "x_2_2": 3 * X})
    np.testing.assert_equal(outputs, {"tensor_3": 2 * X, "x_2": abs(2 * X), "x": X})


def test_layers_are_named_after_their_output_tensors():
    assert {each.name for each in load(dense().finish()).placement} == {"t2"}


def test_float16_weights(backend):
    model = ModelBuilder()
    x, weights, y = model.input(X), model.tensor([2, 3]), model.tensor()
    model.operator("DEQUANTIZE", [model.constant(WEIGHTS / np.float16(3))], [weights])
    model.operator("FULLY_CONNECTED", [x, weights, -1], [y])
    model.graph.outputs = [y]
    assert_matches_litert(model, backend)


@pytest.mark.parametrize(
    ("stored", "quantization", "scales"),
    [
        (WEIGHTS, Quantization(0.5), 0.5),
        (WEIGHTS, Quantization([0.5, 4], 0, 0), [0.5, 4]),
        (WEIGHTS.view(np.uint8), Quantization(0.5), 0.5),
    ],
)
def test_dynamic_range_weights_are_decoded(stored, quantization, scales):
    content = dense(Data(stored, quantization, constant=True)).finish()
    np.testing.assert_equal(load(content).run(LEVELS)["t2"], LEVELS @ WEIGHTS.T * scales)


def test_int4_weights_are_unpacked():
    model = dense(Data(WEIGHTS, Quantization(0.5), constant=True))
    model.graph.tensors[1].type = schema.TensorType.INT4
    model.model.buffers[1].data = [0xE1, 0x93, 0x05]
    np.testing.assert_equal(load(model.finish()).run(LEVELS)["t2"], LEVELS @ WEIGHTS.T * 0.5)


@pytest.mark.parametrize("kind", ["CAST", "DEQUANTIZE"])
@pytest.mark.parametrize(("packed", "count"), [("INT4", 3), ("UINT4", 4), ("INT2", 7)])
def test_packed_constants_are_those_of_litert(kind, packed, count):
    data = Data(np.uint8([0xE4, 0x9F]), Quantization(0.5), constant=True)
    model = single_operator(kind, data, dtype="float32")
    stored = model.graph.tensors[0]
    stored.type, stored.shape = getattr(schema.TensorType, packed), [count]
    stored.shapeSignature = stored.shape
    assert_matches_litert(model)


@pytest.mark.parametrize("offset", [1024, 1025])
def test_a_buffer_after_the_flatbuffer(offset):
    model = dense()
    buffer = model.model.buffers[1]
    data, buffer.data, buffer.offset, buffer.size = bytes(buffer.data), None, offset, 24
    content = model.finish().ljust(offset, b"\0") + data
    np.testing.assert_equal(load(content + b"metadata").run(X)["t2"], X @ WEIGHTS.T)
    with pytest.raises(armpy.ModelError, match="cut short"):
        load(content[:-1])


def test_networks_share_constants_that_lie_in_the_file():
    content = dense().finish()
    model, constants = TfliteModel(content), []
    for network in (Network(), Network()):
        model.build(network, {"t0": network.add_input("t0", armpy.TensorInfo(X.shape))})
        constants.append(network.layers[0].inputs[1].constant)
    assert constants[0] is constants[1]
    assert np.shares_memory(constants[0].value, np.frombuffer(content, np.uint8))


def test_a_custom_operator_keeps_state_in_a_variable(custom_operators):
    @registration.operator("Accumulate", custom=lambda raw: {"gain": struct.unpack("<i", raw)[0]})
    def accumulate(node, x, total, *, gain):
        node.assign(1, total + gain * x)
        return total

    model = ModelBuilder()
    x, total, before = model.input(X), model.tensor(X.shape), model.tensor()
    model.graph.tensors[total].isVariable = True
    model.operator("Accumulate", [x, total], [before], custom_options=struct.pack("<i", 5))
    session = load(model.finish(before, total))
    session.run(X)
    np.testing.assert_equal(session.run(X), {"t2": 5 * X, "t1": 10 * X})
    session.reset_state()
    np.testing.assert_equal(session.run(X), {"t2": 0 * X, "t1": 5 * X})


def test_all_that_is_unsupported_is_listed_at_once():
    model = ModelBuilder()
    x, words, y = model.input(X, shape=(-1, 3)), model.tensor(dtype="string"), model.tensor()
    model.operator("SKIP_GRAM", [x], [words])
    model.operator("ADD", [words], [y], custom_options=b"")
    model.operator("ABS", [x], [y])
    model.model.operatorCodes[-1].builtinCode = 9999
    listed = "SKIP_GRAM, built-in operator 9999, custom operator 'ADD', string tensors"
    with pytest.raises(armpy.UnsupportedError, match=listed):
        load(model.finish(y))


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (lambda m: m.model, "version", 2, "schema version is 2"),
        (lambda m: m.model, "subgraphs", [], "no subgraph"),
        (lambda m: m.graph, "inputs", [-2], "tensor -2"),
        (lambda m: m.graph, "inputs", [], "'t0' is read before"),
        (lambda m: m.graph.operators[0], "opcodeIndex", 4, "operator code 4"),
        (lambda m: m.graph.tensors[1], "buffer", 7, "buffer 7"),
        (lambda m: m.graph.tensors[1], "shape", [9, 3], "'t1'.*has 24 bytes"),
        (lambda m: m.graph.tensors[1], "shape", [-9, 3], "'t1'.*negative"),
    ],
)
def test_an_inconsistent_file_is_refused(part, field, value, message):
    model = dense()
    setattr(part(model), field, value)
    with pytest.raises(armpy.ModelError, match=message):
        load(model.finish())


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (lambda x: x, "type", schema.TensorType.FLOAT8_E5M2, "float8_e5m2 tensors"),
        (lambda x: x, "externalBuffer", 1, "weights in external files"),
        (lambda x: x.quantization, "detailsType", 3, "multi-axis quantisation"),
    ],
)
def test_weights_in_a_newer_form_are_refused_by_name(part, field, value, message):
    model = dense(Data(WEIGHTS, Quantization(0.5), constant=True))
    setattr(part(model.graph.tensors[1]), field, value)
    with pytest.raises(armpy.UnsupportedError, match=message):
        load(model.finish())


@pytest.mark.parametrize(
    "steps", [[(1, 1)], [(2, 1), (1, 2)], [(2, 1), (0, 2)]], ids=["loop", "cycle", "disorder"]
)
def test_a_tensor_is_written_before_it_is_read(steps):
    model = ModelBuilder()
    model.input(X), model.tensor(X.shape), model.tensor(X.shape)
    for source, target in steps:
        model.operator("NEG", [source], [target])
    with pytest.raises(armpy.ModelError, match=r"NEG operator 't1'.*read before"):
        load(model.finish(1))


@pytest.mark.parametrize("target", [0, 1, 2], ids=["input", "constant", "result"])
def test_a_tensor_that_is_written_again_has_its_latest_value(target):
    model = single_operator("ADD", X, Data(LEVELS, constant=True))
    model.operator("NEG", [2], [target])
    y = model.tensor(name="y")
    model.operator("ADD", [target, target], [y])
    np.testing.assert_equal(load(model.finish(y)).run(X), {"y": -2 * (X + LEVELS)})


def test_a_buffer_may_be_longer_than_its_tensor():
    model = dense()
    model.graph.tensors[1].shape = model.graph.tensors[1].shapeSignature = [1, 3]
    assert_matches_litert(model)


def test_damage_raises_only_armpy_errors():
    content = dense(Data(WEIGHTS, Quantization([0.5, 4], 0, 0), constant=True)).finish()
    with pytest.raises(armpy.ModelError, match="damaged or cut short"):
        TfliteModel(content[: len(content) // 2])
    for position in range(len(content)):
        for damaged in (content[:position], content[:position] + b"\xff" + content[position + 1 :]):
            with contextlib.suppress(armpy.ArmpyError):
                TfliteModel(damaged)
