"""Operands and helpers for the tests of single ONNX operators."""

import numpy as np
import pytest
from onnx import TensorProto

from support.onnx_models import check_against_onnxruntime, make_graph, make_model, node_model

MICROSOFT = "com.microsoft"
LINE, IMAGE, VOLUME, TOKENS = (2, 4, 11), (2, 4, 7, 8), (1, 2, 5, 6, 7), (2, 5, 8)
SMALL_IMAGE = (2, 2, 5, 6)
FRACTIONS = np.linspace(0.1, 0.9, 6, dtype=np.float32).reshape(2, 3)
SIGNED = np.array([[-7, 0, 9], [4, -5, 4]], np.int32)
DIVISORS = np.array([2, -3, 4], np.int32)
SPECIAL = np.array([np.inf, -np.inf, np.nan, 0, 1], np.float32)
MATRIX = np.random.default_rng(0).standard_normal((10, 9), np.float32)


def octets(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def case(kind, opset, *operands, **attributes):
    """A test parameter: the arguments of `node_model`."""
    return pytest.param((kind, opset, operands, attributes), id=f"{kind}-{opset}")


def contrib(kind, *operands, **attributes):
    """A `case` of an operator in com.microsoft."""
    return case(kind, 17, *operands, domain=MICROSOFT, **attributes)


def each(kinds, opset, *operands, **attributes):
    return [case(kind, opset, *operands, **attributes) for kind in kinds.split()]


def case_model(parameter):
    """The model and the inputs of a `case`."""
    return _model_of(*parameter.values)


def check_node(node):
    """Compare the value of a `case` with ONNX Runtime."""
    check_against_onnxruntime(*_model_of(node))


def _model_of(node):
    """An output whose type ONNX cannot infer is float32."""
    kind, opset, operands, attributes = node
    model, inputs = node_model(kind, opset, *operands, **attributes)
    for output in model.graph.output:
        output.type.tensor_type.elem_type = output.type.tensor_type.elem_type or TensorProto.FLOAT
    return model, inputs


def check_graph(nodes, feeds, **initializers):
    graph = make_graph(nodes, list(feeds), initializers=initializers)
    check_against_onnxruntime(make_model(graph, 18), feeds)
