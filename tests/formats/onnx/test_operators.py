"""Each operator, in each opset that changes it, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import armpy
from support.onnx_models import Stored, check_against_onnxruntime, load, node_model

LINE, IMAGE, VOLUME = (2, 4, 11), (2, 4, 7, 8), (1, 2, 5, 6, 7)
FRACTIONS = np.linspace(0.1, 0.9, 6, dtype=np.float32).reshape(2, 3)
SIGNED = np.array([[-7, 0, 9], [4, -5, 4]], np.int32)
DIVISORS = np.array([2, -3, 4], np.int32)
FLAGS = SIGNED > 0
SPECIAL = np.array([np.inf, -np.inf, np.nan, 0, 1], np.float32)
STATISTICS = [(4,), (4,), (4,), Stored([0.5, 1, 2, 3])]


def case(kind, opset, *operands, **attributes):
    return pytest.param(kind, opset, operands, attributes, id=f"{kind}-{opset}")


def each(kinds, opset, *operands, **attributes):
    return [case(kind, opset, *operands, **attributes) for kind in kinds.split()]


ELEMENTWISE = [
    *each("Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor Neg Round Sign Sin Sinh Tan", 17, LINE),
    *each("Acos Asin Atanh Log Reciprocal Sqrt", 17, FRACTIONS),
    case("Acosh", 17, FRACTIONS + 1),
    *each("Relu Sigmoid Tanh Softplus HardSwish HardSigmoid Elu Selu Celu LeakyRelu", 17, LINE),
    *each("Elu Selu Celu LeakyRelu HardSigmoid ThresholdedRelu", 18, LINE, alpha=0.7),
    *each("Gelu Mish Softsign Shrink Identity Dropout", 20, LINE),
    case("Gelu", 20, LINE, approximate="tanh"),
    *each("Add Sub Mul Div PRelu", 7, IMAGE, (4, 1, 1)),
    *each("Add Sub Mul Div Mod Max Min BitwiseAnd BitwiseOr BitwiseXor", 18, SIGNED, DIVISORS),
    *each("Equal Less Greater LessOrEqual GreaterOrEqual", 17, SIGNED, DIVISORS),
    *each("Sum Mean Max Min", 13, LINE, LINE, LINE),
    *each("Sum Mean Max Min", 13, LINE),
    *each("And Or Xor", 7, FLAGS, FLAGS[0]),
    *each("IsNaN IsInf", 20, SPECIAL),
    case("IsInf", 20, SPECIAL, detect_negative=0),
    case("Not", 7, FLAGS),
    case("BitwiseNot", 18, SIGNED),
    case("BitShift", 11, np.uint8([200, 3]), np.uint8([1, 2]), direction="LEFT"),
    case("Mod", 13, LINE, LINE, fmod=1),
    case("Pow", 15, LINE, Stored(2)),
    case("Pow", 15, FRACTIONS, DIVISORS),
    case("Pow", 15, np.int64([3, 4099]), np.float32([4, 2])),
    case("Where", 16, FLAGS, (2, 1, 3), ()),
    case("Clip", 7, LINE, min=-0.5),
    case("Clip", 13, LINE, None, Stored(0.5)),
    case("Clip", 13, LINE, Stored(1), Stored(0)),
    case("Clip", 13, SIGNED, np.int32(-1), np.int32(5)),
    case("Clip", 13, LINE),
    case("Cast", 13, FRACTIONS * -10, to=TensorProto.INT8),
    case("Cast", 13, SPECIAL, to=TensorProto.BOOL),
    case("CastLike", 15, LINE, np.float16([0])),
    case("Dropout", 13, LINE, Stored(0.3), outputs=2),
]

WINDOWS = [
    case("Conv", 7, IMAGE, (6, 4, 3, 2), (6,), pads=[0, 1, 2, 3], strides=[2, 1]),
    case("Conv", 11, IMAGE, (8, 1, 3, 3), group=4, dilations=[2, 1]),
    case("Conv", 11, LINE, (6, 2, 3), (6,), group=2, pads=[2, 1], strides=[2]),
    case(
        "Conv", 11, VOLUME, (4, 1, 2, 3, 2), (4,), group=2, pads=[1, 0, 1] * 2, dilations=[2, 1, 1]
    ),
    case("Conv", 11, VOLUME, (3, 2, 3, 1, 2), strides=[2, 1, 2]),
    case("ConvTranspose", 11, IMAGE, (4, 3, 2, 2), (3,), strides=[2, 2]),
    case("ConvTranspose", 11, IMAGE, (4, 3, 3, 4), group=2, strides=[3, 2], pads=[1, 0, 2, 1]),
    case(
        "ConvTranspose", 11, LINE, (4, 2, 2), (2,), strides=[3], dilations=[2], output_padding=[2]
    ),
    case("ConvTranspose", 11, IMAGE, (4, 1, 3, 3), strides=[2, 2], output_shape=[14, 15]),
    case("ConvTranspose", 11, VOLUME, (2, 3, 3, 2, 1), strides=[2, 1, 2]),
    *(
        item
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
        for item in (
            case("Conv", 11, IMAGE, (3, 4, 2, 3), auto_pad=mode, strides=[2, 2]),
            case("ConvTranspose", 11, IMAGE, (4, 2, 3, 4), auto_pad=mode, strides=[2, 2]),
            *each("MaxPool AveragePool", 19, IMAGE, kernel_shape=[2, 3], auto_pad=mode),
        )
    ),
    *(
        case(kind, 19, shape, kernel_shape=[3] * n, strides=[2] * n, pads=[1] * n + [0] * n, **more)
        for n, shape in enumerate((LINE, IMAGE, VOLUME), 1)
        for kind, more in (
            ("MaxPool", {"ceil_mode": 1}),
            ("MaxPool", {"outputs": 2, "dilations": [2] * n}),
            ("AveragePool", {"ceil_mode": 1}),
            ("AveragePool", {"ceil_mode": 1, "count_include_pad": 1, "dilations": [2] * n}),
            ("LpPool", {"p": 3}),
        )
    ),
    case("MaxPool", 12, IMAGE, kernel_shape=[2, 2], storage_order=1, outputs=2),
    case("MaxPool", 12, SIGNED.astype(np.int8)[None], kernel_shape=[2], pads=[1, 1], outputs=2),
    *each("GlobalAveragePool GlobalMaxPool GlobalLpPool", 7, IMAGE),
]

RESIZES = [
    case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", 9, IMAGE, Stored([1, 1, 2, 3]), mode="linear"),
    case("Resize", 10, IMAGE, Stored([1, 1, 0.6, 1.7])),
    *(
        case(
            "Resize", 19, IMAGE, None, *target, mode=mode, coordinate_transformation_mode=transform
        )
        for mode, transform, target in itertools.product(
            ("nearest", "linear", "cubic"),
            (
                "half_pixel",
                "half_pixel_symmetric",
                "pytorch_half_pixel",
                "align_corners",
                "asymmetric",
            ),
            ([Stored([1, 1, 2.2, 0.7])], [None, [2, 4, 3, 13]]),
        )
    ),
    *(
        case("Resize", 13, IMAGE, None, Stored([1, 2, 2, 4]), nearest_mode=rounding)
        for rounding in ("floor", "ceil", "round_prefer_ceil")
    ),
    case(
        "Resize", 18, IMAGE, None, None, [2, 4, 3, 5], mode="linear", antialias=1, exclude_outside=1
    ),
    case(
        "Resize", 18, IMAGE, None, None, [9, 5], axes=[3, 2], keep_aspect_ratio_policy="not_larger"
    ),
    case(
        "Resize",
        13,
        IMAGE,
        Stored([0, 0, 0.3, -0.2, 1, 1, 1.2, 0.7]),
        None,
        [2, 4, 5, 6],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=3.0,
    ),
]

REDUCTIONS = "ReduceMax ReduceMin ReduceMean ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceSum"
ALGEBRA = [
    case("Gemm", 7, (5, 3), (4, 5), (4,), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Gemm", 13, (3, 5), (5, 4)),
    case("Gemm", 13, (3, 5), (5, 4), (3, 1)),
    *(case("MatMul", 13, a, b) for a in ((4,), (2, 1, 3, 4)) for b in ((4,), (4, 5), (3, 4, 2))),
    case("MatMul", 13, SIGNED, DIVISORS),
    case("BatchNormalization", 9, IMAGE, *STATISTICS, epsilon=0.1),
    case("BatchNormalization", 15, (3, 4), *STATISTICS),
    case("BatchNormalization", 15, LINE, *STATISTICS, training_mode=1, outputs=3),
    case("BatchNormalization", 7, (4, 2, 3), *[FRACTIONS] * 4, spatial=0),
    case("InstanceNormalization", 7, IMAGE, (4,), (4,)),
    case("LayerNormalization", 17, LINE, (11,), (11,)),
    case("LayerNormalization", 17, LINE, (11,), axis=1, outputs=3),
    case("RMSNormalization", 23, LINE, (11,)),
    case("GroupNormalization", 21, IMAGE, (4,), (4,), num_groups=2),
    case("LRN", 13, IMAGE, size=3, alpha=0.5),
    case("LpNormalization", 7, LINE, axis=1),
    *(x for opset in (11, 13) for x in each("Softmax LogSoftmax Hardmax", opset, LINE, axis=1)),
    *each("Softmax LogSoftmax Hardmax", 13, SIGNED.astype(np.float32)),
    *each(f"{REDUCTIONS} ReduceLogSumExp", 11, IMAGE, axes=[-1, 1], keepdims=0),
    *each(REDUCTIONS, 18, SIGNED, [1]),
    *each(f"{REDUCTIONS} ReduceLogSum", 18, FRACTIONS),
    case("ReduceSum", 13, LINE, [], noop_with_empty_axes=1),
    case("ReduceSum", 13, (2, 0, 3), [1]),
    *each("ArgMax ArgMin", 13, LINE, axis=-2, keepdims=0),
    case("ArgMax", 13, SIGNED, axis=1, select_last_index=1),
]

MOVEMENT = [
    *each("Shape Size Flatten Transpose", 13, LINE),
    case("Shape", 15, IMAGE, start=-3, end=9),
    case("Flatten", 13, IMAGE, axis=-1),
    case("Transpose", 13, LINE, perm=[1, 2, 0]),
    case("Reshape", 13, IMAGE, [0, -1, 7]),
    case("Reshape", 14, (3, 0), [0, 5], allowzero=1),
    case("Reshape", 13, LINE, np.int64([8, 11])),
    case("Squeeze", 11, (1, 3, 1), axes=[-1]),
    case("Squeeze", 13, (1, 3, 1)),
    case("Unsqueeze", 11, LINE, axes=[4, 0]),
    case("Unsqueeze", 13, LINE, [-1, 1]),
    case("Expand", 13, (3, 1), [2, 1, 4]),
    case("Tile", 13, LINE, [2, 1, 3]),
    case("Concat", 13, (2, 3), (2, 0), (2, 1), axis=-1),
    case("Gather", 13, LINE, [-1], axis=1),
    case("Gather", 13, LINE, SIGNED, axis=2),
    case("Split", 11, LINE, axis=2, split=[3, 8], outputs=2),
    case("Split", 13, LINE, axis=1, outputs=2),
    case("Split", 18, LINE, axis=-1, num_outputs=3, outputs=3),
    case("Slice", 9, LINE, starts=[1, -3], ends=[99, -1]),
    case("Slice", 13, LINE, [99, 0], [-(2**63), 2**63 - 1], [2, 1], [-3, 2]),
    case("Slice", 13, LINE, [-99], [-99], [2], [-1]),
    case("Slice", 13, LINE, [3], [1], [1]),
    case("Pad", 7, LINE, pads=[0, 1, 2, 1, 0, 3], value=1.5),
    case("Pad", 13, SIGNED, [1, -1, 0, 2], Stored(7, np.int32)),
    *(case("Pad", 19, LINE, [2, 1], None, [-1], mode=m) for m in ("reflect", "edge", "wrap")),
    *(case("DepthToSpace", 13, (1, 8, 2, 3), blocksize=2, mode=m) for m in ("DCR", "CRD")),
    case("SpaceToDepth", 13, (1, 3, 4, 6), blocksize=2),
    case("Constant", 13, value_ints=[1, 2]),
    case("Constant", 13, value_float=0.5),
    case("ConstantOfShape", 9, [2, 3], value=numpy_helper.from_array(np.int64([2**62 + 1]))),
    case("ConstantOfShape", 9, []),
    case("Range", 11, np.int32(10), np.int32(1), np.int32(-4)),
    case("Range", 11, Stored(0.5), Stored(2), Stored(0.4)),
    case("EyeLike", 9, (3, 4), k=1),
]


@pytest.mark.parametrize(
    ("kind", "opset", "operands", "attributes"),
    ELEMENTWISE + WINDOWS + RESIZES + ALGEBRA + MOVEMENT,
)
def test_agrees_with_onnxruntime(kind, opset, operands, attributes):
    check_against_onnxruntime(*node_model(kind, opset, *operands, **attributes))


@pytest.mark.parametrize(
    ("kind", "opset", "operands", "attributes"),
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
def test_an_inconsistent_node_is_named(kind, opset, operands, attributes):
    model, inputs = node_model(kind, opset, *operands, name="culprit", **attributes)
    for output in model.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    with pytest.raises(armpy.ModelError, match=f"{kind} node 'culprit'"):
        load(model).run(inputs)


def test_log_softmax_keeps_a_small_log_probability():
    model, inputs = node_model("LogSoftmax", 13, np.float32([0, -20]))
    np.testing.assert_allclose(load(model).run(inputs)["y0"], [-np.exp(-20), -20], rtol=1e-6)
