"""Each operator alone, against LiteRT."""

import re
from pathlib import Path

import numpy as np
import pytest

import armpy
from armpy import Quantization
from armpy.formats.tflite.operator_table import BUILTIN_OPERATORS
from support.tflite_builder import Data, assert_matches_litert, options, single_operator

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
rng = np.random.default_rng(0)


def real(*shape):
    return np.asarray(3 * rng.standard_normal(shape), np.float32)


def whole(*shape, low=-9, high=9, dtype=np.int32):
    return rng.integers(low, high, shape).astype(dtype)


def fixed(values, quantization=None):
    return Data(np.asarray(values), quantization, constant=True)


def int8(*shape, scale=0.05, zero_point=-7):
    return Data(whole(*shape, low=-128, high=128, dtype=np.int8), Quantization(scale, zero_point))


def per_channel(*shape, axis=0):
    scales = Quantization(rng.uniform(0.001, 0.003, shape[axis]), 0, axis)
    return fixed(whole(*shape, low=-127, high=128, dtype=np.int8), scales)


def case(kind, *inputs, **settings):
    return pytest.param(single_operator(kind, *inputs, **settings), id=kind)


def window(table, stride=(1, 1), **fields):
    return options(table, stride_h=stride[0], stride_w=stride[1], **fields)


def strided(begin, end, strides, **masks):
    return case("STRIDED_SLICE", X, begin, end, strides, options=options("StridedSlice", **masks))


X, ROW, IMAGE = real(2, 3, 4), real(4), real(2, 7, 6, 4)
POSITIVE, FLAGS, WHOLE = np.abs(X) + 0.1, X > 0, whole(2, 3, 4)
DIVISORS = np.array([3, -2, 5, -4], np.int32)
COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
REDUCTIONS = ["MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"]
CURVES = ["ELU", "HARD_SWISH", "LOGISTIC", "TANH", "COS", "SIN", "EXP", "SQUARE", "LOG_SOFTMAX"]
CLAMPS = ["RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"]
ARITHMETIC = ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD"]

ELEMENTWISE = [
    *(case(kind, X) for kind in [*CURVES, *CLAMPS, "ABS", "CEIL", "FLOOR", "NEG", "SIGN"]),
    *(case(kind, POSITIVE) for kind in ["LOG", "SQRT", "RSQRT"]),
    *(case(kind, X, ROW) for kind in [*ARITHMETIC, "SQUARED_DIFFERENCE", "PRELU"]),
    *(case(kind, WHOLE, DIVISORS) for kind in ARITHMETIC),
    *(case(kind, WHOLE, DIVISORS, dtype="bool") for kind in COMPARISONS),
    *(case(kind, FLAGS, ROW > 0) for kind in ["LOGICAL_AND", "LOGICAL_OR"]),
    *(
        case("ADD", X, ROW, options=options("Add", fused_activation_function=activation))
        for activation in (RELU, RELU_N1_TO_1, RELU6)
    ),
    case("MUL", WHOLE, DIVISORS, options=options("Mul", fused_activation_function=RELU6)),
    case("ROUND", np.arange(-3, 3, 0.25, np.float32)),
    case("LOGICAL_NOT", FLAGS),
    case("POW", POSITIVE, ROW),
    case("ATAN2", X, real(2, 3, 4)),
    case("BITWISE_XOR", WHOLE, DIVISORS),
    case("RIGHT_SHIFT", WHOLE * 50, np.abs(DIVISORS)),
    case("RIGHT_SHIFT", np.int32([-9, 9, 9]), np.int32([40, 32, -1])),
    case("RIGHT_SHIFT", np.uint8([200, 200]), np.uint8([8, 200])),
    case("LEAKY_RELU", X, options=options("LeakyRelu", alpha=1.5)),
    *(case("GELU", X, options=options("Gelu", approximate=each)) for each in (False, True)),
    case("ADD_N", X, POSITIVE, X),
    case("SELECT", FLAGS, X, POSITIVE * 2, dtype="float32"),
    case("SELECT", np.array([True, False]), X, POSITIVE, dtype="float32"),
    case("SELECT_V2", ROW > 0, X, real(3, 1), dtype="float32"),
    *(case("CAST", X, dtype=dtype) for dtype in ("int32", "int64", "bool")),
    case("CAST", int8(5), dtype="float32"),
    case("QUANTIZE", X, dtype="int8", quantization=Quantization(0.03, 5)),
    case("QUANTIZE", int8(9), dtype="uint8", quantization=Quantization(0.05, 121)),
    case("DEQUANTIZE", int8(5), dtype="float32"),
    case("DEQUANTIZE", X.astype(np.float16), dtype="float32"),
]

WINDOWS = [
    window("Conv2D", (2, 1), padding=SAME, fused_activation_function=RELU6),
    window("Conv2D", (2, 3), padding=VALID),
    window("Conv2D", padding=SAME, dilation_h_factor=2, dilation_w_factor=3),
]
PRODUCTS = [
    *(case("CONV_2D", IMAGE, fixed(real(5, 3, 2, 4)), fixed(real(5)), options=o) for o in WINDOWS),
    case("CONV_2D", IMAGE, real(6, 3, 3, 2), real(6), options=window("Conv2D")),
    *(
        case(
            "DEPTHWISE_CONV_2D",
            IMAGE,
            fixed(real(1, 3, 2, 4 * multiplier)),
            fixed(real(4 * multiplier)),
            options=window(
                "DepthwiseConv2D", (1, 2), depth_multiplier=multiplier, dilation_h_factor=multiplier
            ),
        )
        for multiplier in (1, 2)
    ),
    *(
        case(
            kind,
            IMAGE,
            options=window("Pool2D", (2, 1), padding=padding, filter_height=3, filter_width=2),
        )
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
        for padding in (SAME, VALID)
    ),
    case("FULLY_CONNECTED", X, fixed(real(5, 12)), fixed(real(5))),
    case(
        "FULLY_CONNECTED",
        X,
        fixed(real(5, 4)),
        None,
        options=options("FullyConnected", keep_num_dims=True, fused_activation_function=RELU),
    ),
    case("BATCH_MATMUL", X, real(3, 1, 4, 5)),
    case("BATCH_MATMUL", X, real(5, 3), options=options("BatchMatMul", adj_x=True, adj_y=True)),
    *(
        case("BATCH_MATMUL", x, x, dtype="int32", options=options("BatchMatMul", adj_y=True))
        for x in (int8(2, 3, 4), int8(3, 4).values)
    ),
    *(
        case(
            kind,
            int8(1, 6, 6, 2),
            options=window("Pool2D", filter_height=2, filter_width=2),
            quantization=Quantization(0.06, 3),
        )
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
    ),
]

REDUCING = [
    *(case(kind, X, [0, -1, 2]) for kind in REDUCTIONS),
    *(case(kind, WHOLE, 1, options=options("Reducer", keep_dims=True)) for kind in REDUCTIONS),
    *(case(kind, FLAGS, [1]) for kind in ("REDUCE_ANY", "REDUCE_ALL")),
    case("SUM", X, []),
    case("ARG_MAX", WHOLE // 6, 1, dtype="int64", options=options("ArgMax", output_type=4)),
    case("ARG_MIN", X, [-1], dtype="int32", options=options("ArgMin", output_type=2)),
    case("SOFTMAX", X, options=options("Softmax", beta=0.7)),
    case("L2_NORMALIZATION", X * FLAGS[..., :1]),
]

PADDING = [[0, 1], [2, 0], [1, 2]]
MOVING = [
    case("CONCATENATION", X, real(2, 1, 4), options=options("Concatenation", axis=-2)),
    case("PACK", X, POSITIVE, options=options("Pack", values_count=2, axis=-2)),
    case("PAD", X, PADDING),
    case("PAD", int8(2, 3, 4), PADDING),
    case("PAD", int8(2, 3, 4), PADDING, quantization=Quantization(0.05, 3)),
    case("PADV2", X, PADDING, fixed(np.float32(1.5))),
    case("PADV2", int8(2, 3, 4), PADDING, int8()),
    *(case("MIRROR_PAD", X, PADDING, options=options("MirrorPad", mode=mode)) for mode in (0, 1)),
    case("SPLIT", -1, X, options=options("Split", num_splits=2), outputs=2),
    case("SPLIT_V", X, [1, -1, 0], 2, options=options("SplitV", num_splits=3), outputs=3),
    case("UNPACK", X, options=options("Unpack", num=3, axis=-2), outputs=3),
    case("SLICE", X, [1, 0, 1], [1, -1, 2]),
    strided([0, -1, 9], [2, -9, 0], [1, -1, -2]),
    strided([1, 1, 1], [1, 2, 2], [1, 1, -1], begin_mask=5, end_mask=6),
    strided([-1, 1], [0, 3], [1, 1], shrink_axis_mask=1),
    strided([0, 0, 1], [0, 0, 3], [1, 1, 1], new_axis_mask=1, ellipsis_mask=2),
    strided([1, -2, 1], [1, 2, 2], [1, 1, 1], offset=True),
    case("REVERSE_V2", X, [1]),
    case("GATHER", X, whole(5, 2, low=0, high=3), options=options("Gather", axis=-2)),
    case("GATHER", X, whole(2, 5, low=0, high=4), options=options("Gather", axis=2, batch_dims=-1)),
    case("GATHER", per_channel(3, 4), np.int32([2, 0]), dtype="int8"),
    case("EMBEDDING_LOOKUP", whole(5, low=0, high=2), fixed(X), dtype="float32"),
    case("EMBEDDING_LOOKUP", whole(5, low=0, high=3), per_channel(3, 4), dtype="float32"),
    case(
        "EMBEDDING_LOOKUP",
        np.int32([2, 0]),
        fixed(np.uint8([[1, 255], [7, 9], [128, 127]]), Quantization(0.5, 0)),
        dtype="float32",
    ),
    case("RESHAPE", X, [4, -1]),
    *(
        case("RESHAPE", np.zeros(old, np.float32), new)
        for old in [(0, 3), (2, 0, 6)]
        for new in ([0, -1], [-1, 0], [0, 2, -1], [-1, 3], [0, 5])
    ),
    case("RESHAPE", np.zeros((0, 3), np.float32), options=options("Reshape", new_shape=[0, -1])),
    case("RESHAPE", X, np.array([6, 4], np.int32)),
    case("RESHAPE", X, options=options("Reshape", new_shape=[-1, 2])),
    case("RESHAPE", real(1, 1), options=options("Reshape", new_shape=[0])),
    case("SQUEEZE", real(1, 3, 1)),
    case("SQUEEZE", real(1, 3, 1), options=options("Squeeze", squeeze_dims=[-1])),
    case("EXPAND_DIMS", X, -1),
    case("SHAPE", X, dtype="int32", options=options("Shape", out_type=2)),
    case("RANK", X, dtype="int32"),
    case("BROADCAST_ARGS", np.array([2, 1, 4], np.int32), [3, 1]),
    case("BROADCAST_TO", int8(3, 1), [2, 3, 4]),
    case("FILL", [2, 3], real()),
    case("ZEROS_LIKE", WHOLE),
    case("RANGE", np.array(9, np.int32), -2, -3),
    case("RANGE", *(np.array(each, np.float32) for each in (0.5, 2, 0.4))),
    case("TRANSPOSE", X, [-1, 0, 1]),
    case("TILE", X, [2, 1, 3]),
    case("SPACE_TO_DEPTH", real(2, 4, 6, 3), options=options("SpaceToDepth", block_size=2)),
    case("DEPTH_TO_SPACE", real(2, 2, 3, 8), options=options("DepthToSpace", block_size=2)),
    case("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[1, 0], [1, 2]]),
    case("SPACE_TO_BATCH_ND", X, [2], [[0, 1]]),
    case("BATCH_TO_SPACE_ND", real(12, 2, 3, 2), [2, 3], [[1, 0], [1, 2]]),
]
EXACT = [*ELEMENTWISE, *PRODUCTS, *REDUCING, *MOVING]


def quantised_product(kind, x, weights, table):
    scales = np.multiply(weights.quantization.scale, x.quantization.scale)
    bias = fixed(whole(scales.size, low=-9000, high=9000), Quantization(scales, 0, 0))
    return case(kind, x, weights, bias, options=table, quantization=Quantization(0.06, 3))


QUANTISED = [
    quantised_product("CONV_2D", int8(1, 5, 5, 3), per_channel(4, 3, 3, 3), WINDOWS[0]),
    quantised_product(
        "DEPTHWISE_CONV_2D",
        int8(1, 5, 5, 3),
        per_channel(1, 3, 3, 3, axis=3),
        window("DepthwiseConv2D", depth_multiplier=1, fused_activation_function=RELU_N1_TO_1),
    ),
    quantised_product("FULLY_CONNECTED", int8(3, 8), per_channel(5, 8), None),
    case(
        "ADD",
        int8(40),
        int8(40, scale=0.02),
        options=options("Add", fused_activation_function=RELU),
        quantization=Quantization(0.07, 9),
    ),
    case("MEAN", int8(1, 3, 3, 4), [1, 2], quantization=Quantization(0.02, 1)),
    case("LOGISTIC", int8(40), quantization=Quantization(1 / 256, -128)),
    case("L2_NORMALIZATION", int8(3, 9), quantization=Quantization(1 / 128, 0)),
]


@pytest.mark.parametrize("model", EXACT)
def test_operator_matches_litert(model):
    assert_matches_litert(model)


@pytest.mark.parametrize("model", QUANTISED)
def test_quantised_operator_is_within_a_step_of_litert(model):
    assert_matches_litert(model, steps=1)


def test_local_response_normalization_has_a_symmetric_window():
    """LiteRT's reference kernel drops the window's last channel; its default one does not."""
    table = options("LocalResponseNormalization", radius=1, bias=2, alpha=0.3, beta=0.75)
    model = single_operator("LOCAL_RESPONSE_NORMALIZATION", IMAGE, options=table)
    assert_matches_litert(model, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def test_padding_with_a_value_that_a_run_computes():
    model = single_operator("REDUCE_MIN", IMAGE, [0, 1, 2, 3])
    inputs = [0, model.constant(np.int32([[0, 0], *PADDING])), *model.graph.outputs]
    model.graph.outputs = [model.tensor()]
    model.operator("PADV2", inputs, model.graph.outputs)
    assert_matches_litert(model)


def test_an_offset_may_lead_back_past_the_first_element():
    """LiteRT gives this shape, but leaves the values unwritten."""
    table = options("StridedSlice", offset=True)
    content = single_operator("STRIDED_SLICE", ROW, [2], [-3], [-1], options=table).finish()
    np.testing.assert_array_equal(armpy.load(content, ["CpuRef"]).run(ROW)["t4"], ROW[2::-1])


def test_a_range_may_span_more_than_its_type_holds():
    content = single_operator("RANGE", -(2**31), 2**31 - 1, 2**30, dtype="int32").finish()
    assert armpy.load(content, ["CpuRef"]).run()["t3"].tolist() == [-(2**31), -(2**30), 0, 2**30]


def test_every_operator_has_a_case():
    others = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    covered = {each.id for each in EXACT} | set(re.findall(r'"([A-Z_0-9]+)"', others))
    covered |= {start + end for start in re.findall(r'f"([A-Z_]+)\{', others) for end in covered}
    assert set(BUILTIN_OPERATORS) - covered == set()


@pytest.mark.parametrize(
    "model",
    [
        case("ADD", X),
        case("ADD", X, None),
        case("ADD", X, WHOLE),
        case("ADD", X, real(5)),
        case("ABS", X, dtype="int32"),
        case("ABS", X, outputs=2),
        case("CONCATENATION", dtype="float32"),
        case("CONCATENATION", X, None),
        case("CONV_2D", IMAGE, real(5, 3, 3, 4)),
        case("CONV_2D", X, real(5, 3, 3, 4), options=window("Conv2D")),
        case("CONV_2D", IMAGE, real(5, 3, 3, 4), options=window("Conv2D", (0, 1))),
        case("RESHAPE", X, [5, -1]),
        case("RESHAPE", X, [0, -1]),
        case("SUM", X, [3]),
        case("SPLIT", 1, X, outputs=2),
        case("SLICE", X, [0, 0], [1, 1]),
        case("SQUEEZE", X, options=options("Squeeze", squeeze_dims=[0])),
        case("SPACE_TO_DEPTH", IMAGE, options=options("SpaceToDepth", block_size=0)),
        case("RANGE", 0, 5, 0, dtype="int32"),
        strided([0], [1], [0]),
    ],
)
def test_a_malformed_operator_is_named(model):
    with pytest.raises(armpy.ModelError, match=r"[A-Z_2]+ operator 't\d': "):
        armpy.load(model.finish(), backends=["CpuRef"])


def test_a_fused_activation_that_is_no_clamp_is_refused():
    model = single_operator("ADD", X, X, options=options("Add", fused_activation_function=TANH))
    with pytest.raises(armpy.UnsupportedError, match=r"ADD operator 't2'.*TANH"):
        armpy.load(model.finish(), backends=["CpuRef"])
