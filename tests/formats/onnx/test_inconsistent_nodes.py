"""A node whose inputs and attributes do not fit together is refused by name."""

import pytest
from onnx import TensorProto

import armpy
from support.onnx_cases import IMAGE, LINE, SIGNED, case
from support.onnx_models import Stored, load, node_model


@pytest.mark.parametrize(
    "node",
    [
        case("Conv", 11, IMAGE, (6, 3, 3, 3)),
        case("Conv", 11, IMAGE, (6, 4, 3, 3), kernel_shape=[2, 2]),
        case("Conv", 11, IMAGE, (6, 4, 3, 3), strides=[0, 1]),
        case("ConvTranspose", 11, IMAGE, (3, 4, 3, 3)),
        case("MaxPool", 11, IMAGE, kernel_shape=[2]),
        case("MaxPool", 11, IMAGE),
        case("Add", 13, (2, 3), SIGNED),
        case("Add", 13, (2, 3), (4,)),
        case("Add", 13, (2, 3), None),
        case("Relu", 13, LINE, LINE),
        case("Gemm", 13, (3, 5), (5, 4), (2, 3, 4)),
        case("Softmax", 13, LINE, axis=3),
        case("Softmax", 13, LINE, axis=1.0),
        case("Reshape", 13, LINE, [5, -1]),
        case("Reshape", 13, LINE, Stored([8, 11])),
        case("Squeeze", 13, LINE, [0]),
        case("Gather", 13, LINE, [2]),
        case("Slice", 13, LINE, [0], [1], [0], [0]),
        case("Split", 13, LINE, axis=2, outputs=2),
        case("Pad", 13, LINE, [1, 1]),
        case("Range", 11, Stored(0), Stored(1), Stored(0)),
        case("ConstantOfShape", 9, [2**20, 2**20]),
        case("Resize", 13, IMAGE, None, Stored([1, 1, 1e9, 1e9])),
    ],
)
def test_an_inconsistent_node_is_named(node):
    kind, opset, operands, attributes = node
    model, inputs = node_model(kind, opset, *operands, name="culprit", **attributes)
    for output in model.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    with pytest.raises(armpy.ModelError, match=f"{kind} node 'culprit'"):
        load(model).run(inputs)
