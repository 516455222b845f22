"""Operands and helpers for the tests of single TFLite operators.

Random values depend only on their shape and seed, so they are the same whichever tests run.
"""

import numpy as np
import pytest

from armpy import Quantization
from support.tflite_builder import Data, options, single_operator

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


def _random(shape, seed=0):
    return np.random.default_rng([seed, *shape])


def real(*shape, seed=0):
    return np.asarray(3 * _random(shape, seed).standard_normal(shape), np.float32)


def whole(*shape, low=-9, high=9, dtype=np.int32, seed=0):
    return _random(shape, seed).integers(low, high, shape).astype(dtype)


def fixed(values, quantization=None):
    return Data(np.asarray(values), quantization, constant=True)


def int8(*shape, scale=0.05, zero_point=-7, seed=0):
    values = whole(*shape, low=-128, high=128, dtype=np.int8, seed=seed)
    return Data(values, Quantization(scale, zero_point))


def per_channel(*shape, axis=0):
    scales = Quantization(_random(shape, 1).uniform(0.001, 0.003, shape[axis]), 0, axis)
    return fixed(whole(*shape, low=-127, high=128, dtype=np.int8), scales)


def sample(*shape, dtype="float32", constant=False):
    """Values of any type. Integers are quantised."""
    if dtype == "float32":
        return Data(_random(shape).standard_normal(shape, np.float32), constant=constant)
    limits = np.iinfo(dtype)
    values = _random(shape).integers(limits.min + 1, limits.max, shape, dtype)
    return Data(values, Quantization(0.02, 120 if dtype == "uint8" else 0), constant)


X, ROW, IMAGE = real(2, 3, 4, seed=1), real(4, seed=1), real(2, 7, 6, 4, seed=1)
POSITIVE, FLAGS, WHOLE = np.abs(X) + 0.1, X > 0, whole(2, 3, 4)
BLOCK, BYTES = sample(3, 4, 5), sample(3, 4, 5, dtype="int8")


def case(kind, *inputs, **settings):
    """A test parameter: a model of one operator."""
    return pytest.param(single_operator(kind, *inputs, **settings), id=kind)


def window(table, stride=(1, 1), **fields):
    return options(table, stride_h=stride[0], stride_w=stride[1], **fields)


def strided(begin, end, strides, **masks):
    return case("STRIDED_SLICE", X, begin, end, strides, options=options("StridedSlice", **masks))


def quantised_product(kind, x, weights, table):
    scales = np.multiply(weights.quantization.scale, x.quantization.scale)
    bias = fixed(whole(scales.size, low=-9000, high=9000), Quantization(scales, 0, 0))
    return case(kind, x, weights, bias, options=table, quantization=Quantization(0.06, 3))


def custom(kind, raw_options, *inputs, shapes=((),)):
    """A model of one custom operator, whose outputs have these shapes."""
    model = single_operator("ABS", *inputs, dtype="float32", outputs=len(shapes))
    operator = model.graph.operators.pop()
    model.model.operatorCodes.clear()
    model.operator(kind, operator.inputs, operator.outputs, custom_options=raw_options)
    for index, shape in zip(operator.outputs, shapes, strict=True):
        model.graph.tensors[index].shape = model.graph.tensors[index].shapeSignature = shape
    return model
