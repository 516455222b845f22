import numpy as np
import pytest

import armpy
from support.free_models import plan_count
from support.onnx_models import (
    Stored,
    check_against_onnxruntime,
    load,
    node_model,
    value_info,
)
from support.shared_models import assert_outputs_match, check_model

STEPS, BATCH, FEATURES, UNITS = 4, 3, 2, 5
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BOTH = {"direction": "bidirectional"}


def recurrent(kind, full=True, lengths=None, **attributes):
    sides, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[kind] * UNITS
    operands = [(STEPS, BATCH, FEATURES), (sides, rows, FEATURES), (sides, rows, UNITS)]
    if full:
        state = (sides, BATCH, UNITS)
        operands += [(sides, 2 * rows), lengths and np.int32(lengths), state]
        operands += [state, (sides, 3 * UNITS)] if kind == "LSTM" else []
    outputs = 2 + (kind == "LSTM")
    return node_model(kind, 14, *operands, outputs=outputs, hidden_size=UNITS, **attributes)


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize(
    "settings",
    [{"full": False}, {"direction": "reverse"}, {"clip": 0.7}, {"lengths": [4, 0, 2], **BOTH}],
    ids=str,
)
def test_options(kind, settings):
    check_against_onnxruntime(*recurrent(kind, **settings))


def test_linear_before_reset(backend):
    check_against_onnxruntime(*recurrent("GRU", linear_before_reset=1, **BOTH), backend=backend)


def test_input_forget():
    check_against_onnxruntime(*recurrent("LSTM", input_forget=1))


@pytest.mark.parametrize(
    ("kind", "names", "alphas", "betas"),
    [
        (
            "LSTM",
            "HardSigmoid Softsign Elu Sigmoid ScaledTanh Softplus",
            [0.3, 0.8, 2.0],
            [0.4, 0.7],
        ),
        ("GRU", "Sigmoid LeakyRelu Sigmoid ThresholdedRelu", [0.2, 0.5], [0.0]),
        ("RNN", "Affine Relu", [0.3, 0.0], [0.1, 0.0]),
    ],
)
def test_activations(kind, names, alphas, betas):
    settings = {"activations": names.split(), "activation_alpha": alphas, "activation_beta": betas}
    check_against_onnxruntime(*recurrent(kind, **settings, **BOTH))


@pytest.mark.parametrize("kind", GATES)
def test_batch_first_layout(kind):
    """ONNX Runtime lacks it, so the other layout, which it vouches for, is the measure."""
    model, inputs = recurrent(kind, **BOTH)
    results = check_against_onnxruntime(model, inputs).run(inputs)
    expected = {name: np.moveaxis(y, -2, 0) for name, y in results.items()}
    inputs = {n: x.swapaxes(0, 1) if n in ("x0", "x5", "x6") else x for n, x in inputs.items()}
    operands = [inputs.get(name) for name in model.graph.node[0].input]
    settings = {"outputs": len(results), "hidden_size": UNITS, "layout": 1, **BOTH}
    assert_outputs_match(load(node_model(kind, 14, *operands, **settings)[0]).run(inputs), expected)


def test_voice_activity_detector(models, backend):
    check_model(models / "silero_vad_opset15.onnx", backend)


def with_free_sizes(kind, **attributes):
    """A bidirectional model whose weights are stored, and whose length and batch are free."""
    model, inputs = recurrent(kind, **BOTH)
    weights = [Stored(inputs[name] / 2) for name in ("x1", "x2", "x3")]
    settings = {"outputs": len(model.graph.output), "hidden_size": UNITS, **BOTH, **attributes}
    model, _ = node_model(kind, 14, inputs["x0"], *weights, np.int32([1] * BATCH), **settings)
    model.graph.input[0].CopyFrom(value_info("x0", ("steps", "batch", FEATURES)))
    model.graph.input[1].CopyFrom(value_info("x4", ("batch",), np.int32))
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def requests(*shapes):
    random = np.random.default_rng(1)
    return [
        {
            "x0": random.standard_normal((steps, batch, FEATURES), np.float32),
            "x4": random.integers(1, steps + 1, batch, np.int32),
        }
        for steps, batch in shapes
    ]


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_one_plan_serves_every_length_and_batch(kind, backend):
    feeds = requests((6, 2), (1, 1), (40, 7), (2, 35), (3, 1))
    session = check_against_onnxruntime(with_free_sizes(kind), *feeds, backend=backend)
    assert plan_count(session) == 1


def test_a_saved_recurrence_keeps_its_sizes_free(tmp_path):
    first, second = requests((6, 2), (9, 3))
    session = check_against_onnxruntime(with_free_sizes("LSTM"), first, second)
    session.save(tmp_path / "lstm.armpy")
    saved = armpy.load(tmp_path / "lstm.armpy", backends=["CpuRef"])
    assert_outputs_match(saved.run(second), session.run(second))


def dynamic_quantize_lstm(dtype, per_column, lengths=None, **attributes):
    random, sides = np.random.default_rng(2), 1 + (attributes.get("direction") == "bidirectional")
    shape = (sides, 4 * UNITS) if per_column else (sides,)
    zero = 0 if dtype == np.int8 else 120
    matrices = [
        Stored(random.integers(-63, 64, (sides, depth, 4 * UNITS)) + zero, dtype)
        for depth in (FEATURES, UNITS)
    ]
    zeros = np.full(shape, zero) + (0 if per_column or not zero else np.arange(sides))
    factors = [
        each
        for _ in matrices
        for each in (Stored(random.uniform(0.01, 0.02, shape)), Stored(zeros, dtype))
    ]
    state, lengths = (sides, BATCH, UNITS), lengths and np.int32(lengths)
    others = [(sides, 8 * UNITS), lengths, state, state, (sides, 3 * UNITS)]
    operands = [(STEPS, BATCH, FEATURES), *matrices, *others, *factors]
    settings = {"outputs": 3, "hidden_size": UNITS, "domain": "com.microsoft", **attributes}
    model, inputs = node_model("DynamicQuantizeLSTM", 14, *operands, **settings)
    for output in model.graph.output:
        output.CopyFrom(value_info(output.name))
    return model, inputs


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    "settings",
    [
        {"per_column": False, **BOTH},
        {"per_column": True, "direction": "reverse", "input_forget": 1, "clip": 0.9},
        {"per_column": True, "lengths": [3, 0, 2], **BOTH},
    ],
    ids=str,
)
def test_dynamic_quantize_lstm(dtype, settings):
    check_against_onnxruntime(*dynamic_quantize_lstm(dtype, **settings))


def test_dynamic_quantize_lstm_on_a_device(opencl):
    check_against_onnxruntime(*dynamic_quantize_lstm(np.uint8, False, **BOTH), backend=opencl)


def test_dynamic_quantize_lstm_needs_a_scale_for_each_column():
    model, inputs = dynamic_quantize_lstm(np.int8, True)
    [scale] = (each for each in model.graph.initializer if each.name == "x8")
    scale.dims[:] = [2, 2 * UNITS]
    with pytest.raises(armpy.ModelError, match="no scale or zero point for W"):
        load(model).run(inputs)
