"""What is newer than armpy is refused, and all that LiteRT 2.4 writes is known."""

import flatbuffers
import numpy as np
import pytest

import armpy
from armpy import Quantization
from armpy.formats.tflite import TfliteModel
from armpy.formats.tflite.registration import BUILTIN_OPERATORS
from armpy.formats.tflite.versions import highest_version
from support.tflite_builder import (
    Data,
    Interpreter,
    ModelBuilder,
    assert_matches_litert,
    options,
    schema,
    single_operator,
)

X = np.float32([[1, -2, 127]])


def dense(**fields):
    weights = Data(np.int8([[1, 2, 3]]), Quantization(0.5), constant=True)
    table = options("FullyConnected", **fields)
    return single_operator("FULLY_CONNECTED", X, weights, None, options=table)


def assert_refused(content, message):
    with pytest.raises(armpy.UnsupportedError, match=message):
        armpy.load(content, backends=["CpuRef"])


def in_version(kind, version):
    model = single_operator(kind, X)
    model.model.operatorCodes[0].version = version
    return model.finish()


@pytest.mark.parametrize("kind", sorted(BUILTIN_OPERATORS))
def test_operators_are_known_up_to_a_version_that_litert_has(kind):
    highest = highest_version(kind, is_custom=False)
    TfliteModel(in_version(kind, highest))
    try:
        Interpreter(model_content=in_version(kind, highest))
    except ValueError as error:  # the operator lacks inputs and options, which may be noticed
        assert "Didn't find op" not in str(error)
    assert_refused(in_version(kind, highest + 1), f"{kind} version {highest + 1}")


@pytest.mark.parametrize(("kind", "version"), [("FULLY_CONNECTED", 17), ("ADD", 6), ("CONV_2D", 8)])
def test_the_versions_that_converters_write_are_known(kind, version):
    assert TfliteModel(in_version(kind, version)).outline.kinds == {kind: 1}


def test_a_newer_custom_operator_is_refused():
    model = ModelBuilder()
    x, y = model.input(X), model.tensor()
    model.operator("MaxPool3D", [x], [y], custom_options=b"")
    model.model.operatorCodes[0].version = 2
    assert_refused(model.finish(y), "MaxPool3D version 2")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"quant_spec": [1, 2, 3]}, "a quant_spec"),
        ({"quantized_bias_type": schema.TensorType.INT16}, "quantized_bias_type 7"),
        ({"fused_activation_function": 6}, "fused_activation_function 6"),
    ],
)
def test_unknown_options_are_refused(fields, message):
    assert_refused(dense(**fields).finish(), f"FULLY_CONNECTED with {message}")


def test_an_empty_quant_spec_is_none():
    assert_matches_litert(dense(quant_spec=[]))


def test_an_unknown_table_of_options_is_refused():
    model = dense()
    model.graph.operators[0].builtinOptionsType = 250
    assert_refused(model.finish(), "FULLY_CONNECTED with newer options")


def sparse_model(level_format=schema.DimensionType.DENSE):
    model = dense()
    model.graph.tensors[1].sparsity = schema.SparsityParametersT(
        [0, 1], [], [schema.DimensionMetadataT(), schema.DimensionMetadataT(level_format, 3)]
    )
    model.graph.tensors[1].sparsity.dimMetadata[0].denseSize = 1
    return model


def test_an_unknown_sparse_format_is_refused():
    assert_refused(sparse_model(2).finish(), "newer form of sparsity")


@pytest.mark.parametrize(
    "table",
    [
        "FullyConnectedOptions",
        "Operator",
        "OperatorCode",
        "Tensor",
        "Buffer",
        "QuantizationParameters",
        "SparsityParameters",
        "DimensionMetadata",
    ],
)
def test_a_field_that_a_later_schema_adds_is_refused(table, monkeypatch):
    def start_with_one_more_field(writer):
        start(writer)
        count = len(writer.current_vtable)
        writer.current_vtable.append(0)
        writer.PrependInt32Slot(count, 1, 0)

    TfliteModel(sparse_model().finish())
    start = getattr(schema, f"{table}Start")
    monkeypatch.setattr(schema, f"{table}Start", start_with_one_more_field)
    assert_refused(sparse_model().finish(), "newer")


def test_options_that_are_spelt_out_in_full_are_known(monkeypatch):
    class Verbose(flatbuffers.Builder):
        def __init__(self):
            super().__init__()
            self.ForceDefaults(True)

    monkeypatch.setattr(flatbuffers, "Builder", Verbose)
    assert_matches_litert(dense())
