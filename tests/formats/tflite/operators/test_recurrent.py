"""LSTM, RNN and SVDF, against LiteRT."""

import numpy as np
import pytest

import armpy
from armpy import Quantization
from support.shared_models import assert_outputs_match, read_sample
from support.tflite_builder import (
    Data,
    Interpreter,
    ModelBuilder,
    OpResolverType,
    options,
    single_operator,
)
from support.tflite_cases import sample

BATCH, STEPS, FEATURES, UNITS, PROJECTED = 2, 5, 7, 19, 6
RELU, TANH = 1, 4
VARIANTS = ["", "cifg", "peephole", "projection", "norm", "cifg peephole projection norm"]


class Recurrent(ModelBuilder):
    """Random operands. `form` is "float", "hybrid" or "integer"."""

    def __init__(self, form="float"):
        super().__init__()
        self.form, self.random = form, np.random.default_rng(0)
        self.activations = Quantization(1 / 140, 9) if form == "integer" else None

    def sequence(self, *shape):
        if self.form == "integer":
            return self.input(
                self.random.integers(-128, 128, shape, np.int8), Quantization(0.01, -5)
            )
        return self.input(self.random.uniform(-1, 1, shape).astype(np.float32))

    def weights(self, *shape, dtype="int8"):
        values = self.random.uniform(-0.5, 0.5, shape)
        if self.form == "float" or (self.form == "hybrid" and dtype in ("int32", "norm")):
            return self.constant(values.astype(np.float32))
        dtype = "int8" if self.form == "hybrid" else dtype.replace("norm", "int16")
        scale = self.random.uniform(0.5, 1) / (127 if dtype == "int8" else 20000)
        return self.constant((values / scale).astype(dtype), Quantization(scale))

    def variable(self, size, dtype="int8", quantization=None):
        described = (dtype, quantization or self.activations) if self.form == "integer" else ()
        index = self.tensor((BATCH, size), *described)
        self.graph.tensors[index].isVariable = True
        return index

    def output(self):
        return self.tensor((), "int8" if self.activations else "float32", self.activations)

    def gates(self, variant, *shape, count=4, dtype="int8"):
        made = [self.weights(*shape, dtype=dtype) for _ in range(count)]
        return [-1, *made[1:]] if "cifg" in variant else made

    def lstm_operands(self, variant, cell_bits=12):
        """One direction's 17 weights, and its two states."""
        size = PROJECTED if "projection" in variant else UNITS
        if self.form == "integer" and "peephole" in variant:
            size = UNITS  # LiteRT takes the projection's size for the peepholes'
        peepholes = self.gates(variant, UNITS, count=3, dtype="int16")
        projection = [self.weights(size, UNITS), self.weights(size, dtype="int32")]
        weights = [
            *self.gates(variant, UNITS, FEATURES),
            *self.gates(variant, UNITS, size),
            *(peepholes if "peephole" in variant else [-1] * 3),
            *self.gates(variant, UNITS, dtype="int32"),
            *(projection if "projection" in variant else [-1] * 2),
        ]
        cell = self.variable(UNITS, "int16", Quantization(2.0**-cell_bits))
        return weights, [self.variable(size), cell]

    def rnn_operands(self):
        matrices = [self.weights(UNITS, FEATURES), self.weights(UNITS, UNITS)]
        return [*matrices, self.weights(UNITS, dtype="int32"), self.variable(UNITS)]

    def finished(self, kind, inputs, table, outputs=1, **fields):
        self.graph.outputs = [self.output() for _ in range(outputs)]
        self.operator(kind, inputs, self.graph.outputs, options(table, **fields))
        return self


def lstm(form, variant, kind="UNIDIRECTIONAL_SEQUENCE_LSTM", cell_bits=12, **fields):
    model = Recurrent(form)
    steps = (STEPS, BATCH) if fields.get("time_major") else (BATCH, STEPS)
    x = model.sequence(*((BATCH,) if kind == "LSTM" else steps), FEATURES)
    weights, states = model.lstm_operands(variant, cell_bits)
    norms = model.gates(variant, UNITS, dtype="norm") if "norm" in variant else [-1] * 4
    table = kind if kind == "LSTM" else "UnidirectionalSequenceLSTM"
    fields = {"fused_activation_function": TANH, "cell_clip": 0.9, "proj_clip": 0.4} | fields
    model.finished(kind, [x, *weights, *states, *norms], table, **fields)
    if form == "integer":
        hidden = Quantization(1 / 150, -7) if "projection" in variant else model.activations
        sums = [model.tensor((), "int16", Quantization(2e-4 + 3e-5 * i)) for i in range(4)]
        model.graph.operators[0].intermediates = [*sums, model.tensor((), "int8", hidden)]
    return model


def check_runs(content, feeds, backend="CpuRef", tolerance=1e-5):
    """Runs continue from one another as LiteRT's do, and start afresh after a reset."""
    peer = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    peer.allocate_tensors()
    session, expected = armpy.load(content, backends=[backend]), []
    for _ in range(3):
        for each in peer.get_input_details():
            peer.set_tensor(each["index"], feeds[each["name"]])
        peer.invoke()
        expected.append({y["name"]: peer.get_tensor(y["index"]) for y in peer.get_output_details()})
        assert_outputs_match(session.run(feeds), expected[-1], tolerance)
    session.reset_state()
    assert_outputs_match(session.run(feeds), expected[0], tolerance)


def check(model, backend="CpuRef"):
    # LiteRT rounds a hybrid model's activations to 8 bits at every step.
    check_runs(model.finish(), model.feeds, backend, 0.03 if model.form == "hybrid" else 1e-5)


@pytest.mark.parametrize("kind", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize("form", ["float", "hybrid", "integer"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_lstm(kind, form, variant):
    check(lstm(form, variant, kind, **({"proj_clip": 0} if form == "hybrid" else {})))


def test_diagonal_recurrent_weights_keep_a_nan_in_its_unit():
    model = Recurrent()
    x = model.sequence(BATCH, STEPS, FEATURES)
    weights, states = model.lstm_operands("")
    weights[4:8] = model.gates("", UNITS)
    weights[11] = model.constant(np.float32([np.nan, *[0] * (UNITS - 1)]))
    kind, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    inputs = [x, *weights, *states, *[-1] * 4]
    model.finished(kind, inputs, table, diagonal_recurrent_tensors=True)
    [y] = armpy.load(model.finish(), backends=["CpuRef"]).run(model.feeds).values()
    assert np.isnan(y[..., 0]).all()
    assert np.isfinite(y[..., 1:]).all()


def test_integer_lstm_with_every_option(backend):
    check(lstm("integer", VARIANTS[-1], time_major=True), backend)


@pytest.mark.parametrize("cell_bits", range(9, 16))
def test_integer_cell_scales(cell_bits):
    check(lstm("integer", "", cell_bits=cell_bits, cell_clip=0))


def test_an_lstm_without_options_is_batch_major():
    """As in LiteRT, whose values are no guide: it mishandles an LSTM with no activation."""
    model = Recurrent()
    x = model.sequence(BATCH, STEPS, FEATURES)
    (forward, early), (backward, late) = model.lstm_operands(""), model.lstm_operands("")
    inputs = [x, *forward, *backward, *early, *late, *[-1] * 9]
    kind, table = "BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTM"
    explicit = model.finished(kind, inputs, table, outputs=2, time_major=False).finish()
    model.graph.operators[0].builtinOptions = None
    np.testing.assert_equal(
        *(armpy.load(each, ["CpuRef"]).run(model.feeds) for each in (model.finish(), explicit))
    )


def test_lstm_with_relu():
    check(lstm("float", "", fused_activation_function=RELU, time_major=True))


@pytest.mark.parametrize("auxiliary", ["", "weighted", "parallel"])
@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("cell", ["LSTM", "RNN"])
def test_bidirectional(cell, merge, auxiliary):
    model = Recurrent()
    # LiteRT's batch-major RNN ignores a parallel input, against its own description.
    time_major = merge or (cell, auxiliary) == ("RNN", "parallel")
    shape = (STEPS, BATCH, FEATURES) if time_major else (BATCH, STEPS, FEATURES)
    inputs = [model.sequence(*shape)]
    if cell == "LSTM":
        (first, early), (second, late) = (model.lstm_operands("peephole") for _ in range(2))
        inputs += [*first, *second, *early, *late]
    else:
        inputs += [*model.rnn_operands(), *model.rnn_operands()]
    inputs.append(model.sequence(*shape) if auxiliary else -1)
    for _ in range(8 if cell == "LSTM" else 2):
        inputs.append(model.weights(UNITS, FEATURES) if auxiliary == "weighted" else -1)
    fields = {"merge_outputs": merge, "time_major": time_major, "fused_activation_function": TANH}
    kind, table = f"BIDIRECTIONAL_SEQUENCE_{cell}", f"BidirectionalSequence{cell}"
    check(model.finished(kind, inputs, table, 2 - merge, **fields))


@pytest.mark.parametrize("form", ["float", "hybrid"])
@pytest.mark.parametrize(
    ("kind", "table", "shape", "fields"),
    [
        ("RNN", "RNN", (BATCH,), {}),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN", (BATCH, STEPS), {}),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN", (STEPS, BATCH), {"time_major": True}),
    ],
)
def test_rnn(form, kind, table, shape, fields):
    model = Recurrent(form)
    inputs = [model.sequence(*shape, FEATURES), *model.rnn_operands()]
    check(model.finished(kind, inputs, table, fused_activation_function=RELU, **fields))


@pytest.mark.parametrize("name", ["mnist_lstm_float32", "mnist_lstm_int8"])
def test_real_models(models, backend, name):
    path = models / f"{name}.tflite"
    check_runs(path.read_bytes(), read_sample(path)[0], backend, 1e-4)


def test_refusals():
    lacking = lstm("float", "")
    lacking.graph.operators[0].inputs[6] = -1
    for model, cause in [
        (lacking, "left out"),
        (lstm("integer", "", cell_bits=11.5), "power of two"),
        (lstm("float", "", "LSTM", kernel_type=1), "full kernel"),
    ]:
        with pytest.raises(armpy.ArmpyError, match=cause):
            armpy.load(model.finish(), backends=["CpuRef"]).run(model.feeds)


@pytest.mark.parametrize(("real", "activation"), [(True, 1), (True, 4), (False, 1)])
def test_svdf_remembers_earlier_runs(real, activation):
    byte, word = ("float32", "float32") if real else ("int8", "int16")
    bias = sample(3) if real else Data(np.int32([9000, -70000, 5]), Quantization(0.0004))
    weights = sample(6, 5, dtype=byte, constant=True), sample(6, 4, dtype=word, constant=True)
    table = options("SVDF", rank=2, fused_activation_function=activation)
    output = None if real else Quantization(30.0, -20)
    x, bias = sample(2, 5, dtype=byte), Data(bias.values, bias.quantization, True)
    model = single_operator("SVDF", x, *weights, bias, options=table, quantization=output)
    state = model.tensor((2, 24), word, x.quantization)
    model.graph.tensors[state].isVariable = True
    model.graph.operators[0].inputs.append(state)
    content = model.finish()
    session, peer = armpy.load(content, backends=["CpuRef"]), Interpreter(model_content=content)
    peer.allocate_tensors()
    for frame in sample(6, 2, 5, dtype=byte).values:
        peer.set_tensor(0, frame)
        peer.invoke()
        assert_outputs_match(session.run(frame), {"t4": peer.get_tensor(4)}, 1e-5)
