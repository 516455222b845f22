"""Writes small TFLite models, and runs them on LiteRT's reference kernels."""

import attrs
import flatbuffers
import numpy as np
import pytest

import armpy
from support.shared_models import assert_outputs_match

# LiteRT has no wheel for the newest Python, where the modules that import this one skip.
schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
litert = pytest.importorskip("ai_edge_litert.interpreter")
Interpreter, OpResolverType = litert.Interpreter, litert.OpResolverType

#: LiteRT knows no version 1 of these.
_FIRST_VERSIONS = {"BROADCAST_TO": 2}


@attrs.frozen
class Data:
    """Values for a tensor, with its quantisation. Unless `constant`, a run feeds them."""

    values: np.ndarray
    quantization: armpy.Quantization | None = None
    constant: bool = False


def options(table, **fields):
    """An options table, such as `options("Softmax", beta=1)`, with the schema's field names."""
    result = getattr(schema, f"{table}OptionsT")()
    for name, value in fields.items():
        first, *others = name.split("_")
        attribute = first + "".join(word.title() for word in others)
        assert hasattr(result, attribute), f"{table}Options has no {name}"
        setattr(result, attribute, value)
    return result


class ModelBuilder:
    """Tensors go by their index. `model` and `graph` are the schema's objects, free to change."""

    def __init__(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.feeds = {}

    def tensor(self, shape=(), dtype="float32", quantization=None, name=None):
        """A size of -1 is free."""
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        tensor.shape, tensor.shapeSignature = [abs(size) for size in shape], list(shape)
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        if quantization:
            tensor.quantization = parameters = schema.QuantizationParametersT()
            scales, zero_points = np.broadcast_arrays(quantization.scale, quantization.zero_point)
            parameters.scale = scales.ravel().tolist()
            parameters.zeroPoint = zero_points.ravel().tolist()
            parameters.quantizedDimension = quantization.axis or 0
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, values, quantization=None, name=None, shape=None):
        index = self.tensor(shape or values.shape, values.dtype, quantization, name)
        self.graph.inputs.append(index)
        self.feeds[self.graph.tensors[index].name] = values
        return index

    def constant(self, values, quantization=None, name=None):
        index = self.tensor(values.shape, values.dtype, quantization, name)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def operator(self, kind, inputs, outputs, builtin_options=None, custom_options=None):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        if custom_options is None:
            code.builtinCode = getattr(schema.BuiltinOperator, kind)
        else:
            code.builtinCode, code.customCode = schema.BuiltinOperator.CUSTOM, kind
            operator.customOptions = list(custom_options)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = _FIRST_VERSIONS.get(kind, 1)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        if builtin_options:
            table = type(builtin_options).__name__.removesuffix("T")
            union = "Options" if hasattr(schema.BuiltinOptions, table) else "Options2"
            number = getattr(getattr(schema, f"Builtin{union}"), table)
            setattr(operator, f"builtin{union}Type", number)
            setattr(operator, f"builtin{union}", builtin_options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)

    def finish(self, *outputs):
        self.graph.outputs = list(outputs) or self.graph.outputs
        writer = flatbuffers.Builder()
        writer.Finish(self.model.Pack(writer), b"TFL3")
        return bytes(writer.Output())


def single_operator(kind, *inputs, options=None, dtype=None, quantization=None, outputs=1):
    """A model of one operator.

    An input is `Data`, an array that a run feeds, None if it is left out, or integers in a list
    or alone, which become an int32 constant. Outputs are like the first fed input by default.
    """
    builder, indices, fed = ModelBuilder(), [], []
    for data in inputs:
        if isinstance(data, list | int):
            data = Data(np.array(data, np.int32), constant=True)
        elif isinstance(data, np.ndarray):
            data = Data(data)
        if data is None:
            indices.append(-1)
            continue
        add = builder.constant if data.constant else builder.input
        indices.append(add(data.values, data.quantization))
        fed += [] if data.constant else [data]
    if dtype is None:
        dtype, quantization = fed[0].values.dtype, quantization or fed[0].quantization
    builder.graph.outputs = [builder.tensor((), dtype, quantization) for _ in range(outputs)]
    builder.operator(kind, indices, builder.graph.outputs, options)
    return builder


def run_litert(content, feeds, kernels="BUILTIN_REF"):
    """The outputs by name, from LiteRT."""
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType[kernels]
    )
    indices = {each["name"]: each["index"] for each in interpreter.get_input_details()}
    for name, values in feeds.items():
        interpreter.resize_tensor_input(indices[name], values.shape)
    interpreter.allocate_tensors()
    for name, values in feeds.items():
        interpreter.set_tensor(indices[name], values)
    interpreter.invoke()
    details = interpreter.get_output_details()
    return {each["name"]: interpreter.get_tensor(each["index"]) for each in details}


def assert_matches_litert(builder, backend="CpuRef", steps=0, kernels="BUILTIN_REF"):
    """Floats agree within 1e-5 of the largest, and integers within `steps`."""
    content = builder.finish()
    actual = armpy.load(content, backends=[backend]).run(builder.feeds)
    assert_outputs_match(actual, run_litert(content, builder.feeds, kernels), 1e-5, steps)


def two_signatures():
    """`encode` negates a, and `decode` gives the sum and the product of a and b."""

    def signature(key, subgraph, inputs, outputs):
        record = schema.SignatureDefT()
        record.signatureKey, record.subgraphIndex = key, subgraph
        record.inputs, record.outputs = (
            [schema.TensorMapT(name, index) for name, index in ends.items()]
            for ends in (inputs, outputs)
        )
        return record

    builder, vector = ModelBuilder(), np.zeros(3, np.float32)
    x, y = builder.input(vector), builder.tensor((3,))
    builder.operator("NEG", [x], [y])
    builder.graph.outputs = [y]
    encode = signature("encode", 0, {"a": x}, {"negated": y})

    builder.graph = ModelBuilder().graph
    builder.model.subgraphs.append(builder.graph)
    a, b = builder.input(vector), builder.input(vector)
    total, product = builder.tensor((3,)), builder.tensor((3,))
    builder.operator("ADD", [a, b], [total])
    builder.operator("MUL", [a, b], [product])
    decode = signature("decode", 1, {"a": a, "b": b}, {"sum": total, "product": product})
    builder.model.signatureDefs = [decode, encode]

    builder.model.metadata = []
    for name, data in (("author", "Zoë\0\0".encode()), ("binary", b"\4\0\0\0M001")):
        builder.model.metadata.append(schema.MetadataT(name, len(builder.model.buffers)))
        builder.model.buffers.append(schema.BufferT(np.frombuffer(data, np.uint8)))
    return builder.finish(total, product)
