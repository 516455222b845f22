import numpy as np
import pytest

import armpy
from support.onnx_models import (
    check_against_onnxruntime,
    load,
    node_model,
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


def test_unrolling_has_a_limit(monkeypatch):
    monkeypatch.setattr("armpy.layers.control.unrolling.MAX_STEPS", 3)
    for model, inputs in (recurrent("LSTM"), recurrent("GRU")):
        with pytest.raises(armpy.ArmpyError, match="at most 3 steps"):
            load(model).run(inputs)
