"""Builds small ONNX models, and compares armpy with ONNX Runtime on them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import armpy
from support.shared_models import assert_outputs_match


def value_info(name, shape=None, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_graph(nodes, inputs=(), outputs=("y",), initializers=None):
    """An input or output is a value info, or the name of a float32 tensor of any shape."""
    ends = ([value_info(x) if isinstance(x, str) else x for x in end] for end in (inputs, outputs))
    stored = [
        numpy_helper.from_array(np.asarray(x), name) for name, x in (initializers or {}).items()
    ]
    return helper.make_graph(nodes, "graph", *ends, stored)


def make_model(graph, opset=17, functions=()):
    domains = {each.domain for each in (*graph.node, *functions)} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(each, 1) for each in domains)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def node_model(kind, opset, *operands, outputs=1, **attributes):
    """A model of one node, and its inputs.

    An operand is an input (a tuple for random float32 of that shape, or an array), an initializer
    (a list for int64, or a `Stored` array), or None if it is omitted.
    """
    random = np.random.default_rng(0)
    names, inputs, stored = [], {}, {}
    for position, operand in enumerate(operands):
        names.append("" if operand is None else f"x{position}")
        if isinstance(operand, tuple):
            inputs[names[-1]] = random.standard_normal(operand, np.float32)
        elif isinstance(operand, list):
            stored[names[-1]] = np.array(operand, np.int64)
        elif isinstance(operand, Stored):
            stored[names[-1]] = operand.values
        elif operand is not None:
            inputs[names[-1]] = np.asarray(operand)
    node = helper.make_node(kind, names, [f"y{i}" for i in range(outputs)], **attributes)
    infos = [value_info(name, x.shape, x.dtype) for name, x in inputs.items()]
    untyped = [onnx.ValueInfoProto(name=name) for name in node.output]
    model = make_model(make_graph([node], infos, untyped, stored), opset)
    return onnx.shape_inference.infer_shapes(model), inputs


def parsed_model(graph, opset=17, functions=""):
    """A model from ONNX's text format. `graph` starts at the list of inputs."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    return onnx.parser.parse_model(f"{header} main {graph} {functions}")


class Stored:
    def __init__(self, values, dtype=np.float32):
        self.values = np.asarray(values, dtype)


def load(model, backend="CpuRef", options=None):
    return armpy.load(model.SerializeToString(), [backend], {backend: options or {}})


def onnxruntime_session(model):
    """ONNX Runtime on one thread, running the graph as written. `model` may be a path."""
    onnxruntime = pytest.importorskip("onnxruntime")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 3
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, settings)


def check_against_onnxruntime(
    model, *feeds, backend="CpuRef", tolerance=1e-5, options=None, session=None
):
    """Compare on each dict of inputs, with one session, which may be given and is returned."""
    peer = onnxruntime_session(model)
    session = session or load(model, backend, options)
    for inputs in feeds:
        names = [each.name for each in peer.get_outputs()]
        expected = dict(zip(names, peer.run(None, inputs), strict=True))
        assert_outputs_match(flattened(session.run(inputs)), flattened(expected), tolerance)
    return session


def flattened(outputs):
    """The outputs as arrays alone, with one for each sequence's length and each absent value."""
    found = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            found[f"length of {name}"] = np.array(len(value))
            found |= {f"{name}[{at}]": each for at, each in enumerate(value)}
        else:
            found |= {f"absent {name}": np.array(0)} if value is None else {name: value}
    return found
