"""Blockwise and 4-bit weights stay narrow, and give LiteRT's results."""

import numpy as np
import pytest

import armpy
from armpy import Quantization
from support.tflite_builder import ModelBuilder, assert_matches_litert, options, schema

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 3, 64), np.float32)


def packed(model, shape, kind="INT4", quantization=None):
    count = np.prod(shape) * int(kind[-1]) // 8
    index = model.constant(RANDOM.integers(0, 256, count, np.uint8), quantization)
    tensor = model.graph.tensors[index]
    tensor.type, tensor.shape = getattr(schema.TensorType, kind), list(shape)
    tensor.shapeSignature = tensor.shape
    return index


def blockwise(model, kind="INT4", **fields):
    """Weights of shape (5, 64), in blocks of 32."""
    details = schema.BlockwiseQuantizationT()
    details.scales = model.constant(RANDOM.uniform(0.1, 2, (5, 2)).astype(np.float16))
    details.zeroPoints, details.blockSize = -1, 32
    vars(details).update(fields)
    index = packed(model, (5, 64), kind)
    parameters = model.graph.tensors[index].quantization = schema.QuantizationParametersT()
    parameters.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    parameters.details = details
    return index


def per_channel(model, kind="INT4"):
    return packed(model, (5, 64), kind, Quantization(RANDOM.uniform(0.1, 2, 5), axis=0))


def per_tensor(model, kind="INT4"):
    return packed(model, (5, 64), kind, Quantization(0.25))


def dequantized(model):
    real = model.tensor((5, 64))
    model.operator("DEQUANTIZE", [per_channel(model)], [real])
    return real


def dense(weights, **fields):
    model = ModelBuilder()
    inputs = model.input(X), weights(model, **fields), model.constant(X[0, 0, :5])
    model.graph.outputs = [model.tensor()]
    settings = options("FullyConnected", keep_num_dims=True, fused_activation_function=1)
    model.operator("FULLY_CONNECTED", inputs, model.graph.outputs, settings)
    return model


def kinds(model):
    session = armpy.load(model.finish(), ["CpuRef"])
    session.run(model.feeds)
    return {each.kind for each in session.placement}


@pytest.mark.parametrize("weights", [blockwise, per_channel, per_tensor, dequantized])
def test_fully_connected(weights):
    model = dense(weights)
    # LiteRT's reference kernels take no blockwise weights.
    kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if weights is blockwise else "BUILTIN_REF"
    assert_matches_litert(model, kernels=kernels)
    assert "BlockQuantizedMatMul" in kinds(model)


def test_unset_zero_points_are_zeros():
    model = dense(blockwise)
    [expected] = armpy.load(model.finish(), "CpuRef").run(model.feeds).values()
    model.graph.tensors[2].quantization.details.zeroPoints = 0
    [actual] = armpy.load(model.finish(), "CpuRef").run(model.feeds).values()
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("kind", ["INT4", "INT2"])
@pytest.mark.parametrize("weights", [blockwise, per_channel, per_tensor])
def test_embedding_lookup(weights, kind):
    model = ModelBuilder()
    inputs = model.input(np.int32([4, 0, 2, 2])), weights(model, kind)
    model.graph.outputs = [model.tensor()]
    model.operator("EMBEDDING_LOOKUP", inputs, model.graph.outputs)
    assert_matches_litert(model)
    assert kinds(model) == {"BlockQuantizedGather"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"zeroPoints": 3}, "blockwise quantisation with zero points"),
        ({"blockShape": [1, 32]}, "blockwise quantisation with a block_shape"),
        ({"scales": 0}, "blockwise quantisation of computed tensors"),
        ({"scales": 99}, "tensor 99"),
        ({"blockSize": 0}, "blocks of 0"),
        ({"blockSize": 48}, "blocks of 48"),
        ({"blockSize": 16}, "not a scale for each block"),
    ],
)
def test_refusals_name_the_cause(fields, words):
    with pytest.raises(armpy.ArmpyError, match=words):
        kinds(dense(blockwise, **fields))
