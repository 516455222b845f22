"""Resizes, transposed and 3D windows, indexing, detection and sparse tensors, against LiteRT."""

import itertools
import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

import armpy
from armpy import Quantization
from support.shared_models import assert_outputs_match
from support.tflite_builder import (
    Data,
    Interpreter,
    ModelBuilder,
    assert_matches_litert,
    options,
    schema,
    single_operator,
)

SAME, VALID = 0, 1
rng = np.random.default_rng(1)


def sample(*shape, dtype="float32", constant=False):
    if dtype == "float32":
        return Data(rng.standard_normal(shape, np.float32), constant=constant)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min + 1, limits.max, shape, dtype)
    return Data(values, Quantization(0.02, 120 if dtype == "uint8" else 0), constant)


def custom(kind, raw_options, *inputs, shapes=((),)):
    model = single_operator("ABS", *inputs, dtype="float32", outputs=len(shapes))
    operator = model.graph.operators.pop()
    model.model.operatorCodes.clear()
    model.operator(kind, operator.inputs, operator.outputs, custom_options=raw_options)
    for index, shape in zip(operator.outputs, shapes, strict=True):
        model.graph.tensors[index].shape = model.graph.tensors[index].shapeSignature = shape
    return model


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int16"])
@pytest.mark.parametrize(
    ("kind", "corners", "centres"),
    [
        *itertools.product(["RESIZE_NEAREST_NEIGHBOR"], [False, True], [False, True]),
        *(("RESIZE_BILINEAR", *flags) for flags in [(False, False), (True, False), (False, True)]),
    ],
)
def test_resize(kind, corners, centres, dtype):
    name = kind.title().replace("_", "")
    table = options(name, align_corners=corners, half_pixel_centers=centres)
    for size in [14, 18], [3, 61], [1, 4], [13, 9]:
        model = single_operator(kind, sample(2, 7, 9, 2, dtype=dtype), size, options=table)
        assert_matches_litert(model, steps=int(kind == "RESIZE_BILINEAR" and dtype == "uint8"))


def test_a_nearest_position_just_under_a_half_rounds_down():
    table = options("ResizeNearestNeighbor", align_corners=True, half_pixel_centers=True)
    x = sample(1, 2, 2, 1)
    assert_matches_litert(single_operator("RESIZE_NEAREST_NEIGHBOR", x, [2, 42], options=table))


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int16"])
@pytest.mark.parametrize(
    ("padding", "window", "stride", "image"),
    [
        (SAME, (3, 4), (2, 2), (8, 10)),
        (SAME, (3, 2), (2, 3), (7, 14)),
        (SAME, (1, 3), (2, 1), (8, 5)),
        (VALID, (3, 2), (2, 3), (9, 14)),
        (VALID, (3, 2), (2, 3), (10, 16)),
    ],
)
def test_transpose_conv(padding, window, stride, image, dtype):
    x, weights = sample(2, 4, 5, 3, dtype=dtype), sample(2, *window, 3, constant=True)
    bias, output = sample(2, constant=True), None
    if dtype != "float32":
        weights = sample(
            2, *window, 3, dtype="uint8" if dtype == "uint8" else "int8", constant=True
        )
        if dtype != "uint8":
            weights = Data(weights.values, Quantization([0.02, 0.01], 0, 0), True)
        biases = np.array([900, -700], "int64" if dtype == "int16" else "int32")
        bias = Data(biases, Quantization(0.0004), True)
        output = Quantization(0.11, x.quantization.zero_point)
    table = options("TransposeConv", padding=padding, stride_h=stride[0], stride_w=stride[1])
    table.fusedActivationFunction = padding  # none, or a ReLU
    inputs = [2, *image, 2], weights, x, bias
    model = single_operator("TRANSPOSE_CONV", *inputs, options=table, quantization=output)
    assert_matches_litert(model)


@pytest.mark.parametrize(("padding", "image"), [(1, (10, 12)), (2, (11, 13))])
def test_mediapipe_transpose_conv(padding, image):
    inputs = sample(1, 5, 4, 3), sample(2, 3, 4, 3, constant=True), sample(2, constant=True)
    raw = struct.pack("<3i", padding, 3, 2)
    model = custom("Convolution2DTransposeBias", raw, *inputs, shapes=[[1, *image, 2]])
    assert_matches_litert(model, kernels="AUTO")


def test_mediapipe_unpooling_keeps_only_each_maximum():
    x, raw = sample(1, 4, 6, 2), struct.pack("<10i", 1, 3, 2, 3, 2, *[0] * 5)
    model = custom("MaxPoolingWithArgmax2D", raw, x, shapes=[(), ()])
    y = model.tensor(name="y")
    model.operator("MaxUnpooling2D", model.graph.outputs, [y], custom_options=raw)
    found = armpy.load(model.finish(y), backends=["CpuRef"]).run(x.values)["y"]
    windows = x.values.reshape(2, 2, 2, 3, 2)
    wanted = np.where(windows == windows.max((1, 3), keepdims=True), windows, 0)
    np.testing.assert_array_equal(found, wanted.reshape(1, 4, 6, 2))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("kind", ["MaxPool3D", "AveragePool3D"])
def test_pooling_3d(kind, padding):
    """LiteRT's wheel lacks these, so the answer is worked out window by window."""
    x, pool = sample(1, 4, 5, 3, 2), np.max if kind == "MaxPool3D" else np.mean
    settings = {"ksize": [1, 2, 2, 1, 1], "strides": [1, 2, 2, 2, 1], "padding": padding}
    model = custom(kind, flexbuffers.Dumps({**settings, "data_format": "NDHWC"}), x)
    wanted = np.empty((1, 2, 3 if padding == "SAME" else 2, 2, 2), np.float32)
    for d, h, w in np.ndindex(wanted.shape[1:4]):
        wanted[0, d, h, w] = pool(x.values[0, 2 * d : 2 * d + 2, 2 * h : 2 * h + 2, 2 * w], (0, 1))
    found = armpy.load(model.finish(), backends=["CpuRef"]).run(x.values)
    assert_outputs_match(found, {"t1": wanted}, 1e-6)


@pytest.mark.parametrize("regular", [False, True])
def test_detection_post_process(regular):
    anchors = Data(rng.uniform(0.2, 0.8, (30, 4)).astype(np.float32), constant=True)
    settings = {"max_detections": 5, "num_classes": 3, "max_classes_per_detection": 1}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.3, "use_regular_nms": regular}
    settings |= {
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "detections_per_class": 2,
    }
    inputs = sample(1, 30, 4), rng.random((1, 30, 4), np.float32), anchors
    raw = flexbuffers.Dumps(settings)
    assert_matches_litert(custom("TFLite_Detection_PostProcess", raw, *inputs, shapes=[()] * 4))


def case(kind, *inputs, **settings):
    return pytest.param(single_operator(kind, *inputs, **settings), id=kind)


def volume(padding, **fields):
    return options("Conv3D", padding=padding, stride_d=2, stride_h=1, stride_w=3, **fields)


X, VOLUME, FILTERS = sample(3, 4, 5), sample(2, 4, 5, 3, 2), sample(3, 2, 2, 2, 2, constant=True)
BYTES, PAIRS = sample(3, 4, 5, dtype="int8"), np.int32([[2, 1], [0, 3], [2, 1]])
ON, OFF = np.array(3, np.float32), np.array(-1, np.float32)
CASES = [
    case("CONV_3D", VOLUME, FILTERS, sample(2), options=volume(SAME, dilation_h_factor=2)),
    case("CONV_3D", VOLUME, FILTERS, options=volume(VALID, fused_activation_function=1)),
    case("CONV_3D_TRANSPOSE", [2, 8, 5, 9, 2], FILTERS, VOLUME, sample(2), options=volume(SAME)),
    case(
        "CONV_3D_TRANSPOSE",
        [2, 9, 7, 8, 2],
        FILTERS,
        VOLUME,
        options=volume(VALID, dilation_h_factor=2),
    ),
    *(case("GATHER_ND", x, PAIRS) for x in (X, BYTES)),
    case("SCATTER_ND", PAIRS, sample(3, 5), [3, 4, 5], dtype="float32"),
    case("SCATTER_ND", PAIRS, np.array([True, False, False]), [3, 4], dtype="bool"),
    case("SPARSE_TO_DENSE", PAIRS[:2], [3, 4], sample(2), OFF, dtype="float32"),
    case("SPARSE_TO_DENSE", np.int32([1, 4]), [6], ON, OFF, dtype="float32"),
    case("SEGMENT_SUM", X, [0, 0, 1]),
    *(
        case(kind, X, np.int32(ids), [4])
        for kind in (
            "UNSORTED_SEGMENT_MAX",
            "UNSORTED_SEGMENT_MIN",
            "UNSORTED_SEGMENT_PROD",
            "UNSORTED_SEGMENT_SUM",
        )
        for ids in ([2, 0, 2], [1, -1, 0])
    ),
    *(
        case(
            "ONE_HOT", PAIRS - 1, 2, ON, OFF, dtype="float32", options=options("OneHot", axis=axis)
        )
        for axis in (-1, 1)
    ),
    *(
        case("DYNAMIC_UPDATE_SLICE", X, sample(2, 4, 2), np.int32(at))
        for at in ([1, 0, 2], [-1, 2, 9])
    ),
    case(
        "REVERSE_SEQUENCE",
        X,
        np.int32([3, 0, 1, 2, 3]),
        options=options("ReverseSequence", batch_dim=2),
    ),
    *(case("MATRIX_DIAG", x) for x in (X, BYTES)),
    case("MATRIX_SET_DIAG", X, sample(3, 4)),
    case("MATRIX_SET_DIAG", sample(4, 2), sample(2)),
    case("WHERE", Data(PAIRS > 1, constant=True), dtype="int64"),
    *(
        case("CUMSUM", X, -2, options=options("Cumsum", exclusive=flag, reverse=not flag))
        for flag in (False, True)
    ),
    case("BUCKETIZE", X, dtype="int32", options=options("Bucketize", boundaries=[-1, 0, 0.5])),
    case("FAKE_QUANT", X, options=options("FakeQuant", min=-0.7, max=1.2, num_bits=4)),
    *(case("BITCAST", X, dtype=dtype) for dtype in ("int32", "uint8")),
    case("BITCAST", sample(3, 2, dtype="int16").values, dtype="uint32"),
]


@pytest.mark.parametrize("model", CASES)
def test_operator_matches_litert(model):
    assert_matches_litert(model)


@pytest.mark.parametrize("x", [X, BYTES])
def test_top_k(x):
    model = single_operator("TOPK_V2", x, 3, outputs=2)
    indices = model.graph.tensors[-1]
    indices.type, indices.quantization = schema.TensorType.INT32, None
    assert_matches_litert(model)


def test_fake_quant_with_a_narrow_range():
    """LiteRT refuses it. Two bits give three levels."""
    table = options("FakeQuant", min=-1, max=1, num_bits=2, narrow_range=True)
    model = single_operator("FAKE_QUANT", np.float32([-2, -0.6, 0.4, 0.6, 2]), options=table)
    found = armpy.load(model.finish(), backends=["CpuRef"]).run(model.feeds)
    assert found["t1"].tolist() == [-1, -1, 0, 1, 1]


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


def level(size=0, segments=None, indices=None):
    result = schema.DimensionMetadataT()
    result.denseSize = size
    if segments:
        result.format = schema.DimensionType.SPARSE_CSR
        result.arraySegmentsType, result.arraySegments = 1, schema.Int32VectorT()
        result.arrayIndicesType, result.arrayIndices = 3, schema.Uint8VectorT()
        result.arraySegments.values, result.arrayIndices.values = segments, indices
    return result


def densify(count, order, blocks, levels):
    model = ModelBuilder()
    x, stored = model.input(sample(4, 6).values), model.constant(sample(count).values)
    tensor = model.graph.tensors[stored]
    tensor.shape = tensor.shapeSignature = [4, 6]
    tensor.sparsity = sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = order, blocks, levels
    dense, model.graph.outputs = model.tensor((4, 6)), [model.tensor()]
    model.operator("DENSIFY", [stored], [dense])
    model.operator("ADD", [x, dense], model.graph.outputs)
    return model


def test_sparse_tensors():
    rows = [level(4), level(0, [0, 2, 2, 3, 4], [1, 5, 0, 3])]
    assert_matches_litert(densify(4, [0, 1], None, rows))
    blocks = [level(2), level(0, [0, 1, 3], [1, 0, 1]), level(2), level(3)]
    assert_matches_litert(densify(18, [0, 1, 2, 3], [0, 1], blocks))


def test_a_sparse_index_beyond_the_shape_is_refused():
    model = densify(1, [0, 1], None, [level(4), level(0, [0, 1, 1, 1, 1], [6])])
    with pytest.raises(armpy.ModelError, match="sparsity of tensor 't1'"):
        armpy.load(model.finish(), backends=["CpuRef"])


@pytest.mark.parametrize("raw", [b"", b"\xff" * 20])
@pytest.mark.parametrize("kind", ["MaxPool3D", "MaxUnpooling2D"])
def test_damaged_custom_options_are_refused(kind, raw):
    with pytest.raises(armpy.ModelError, match="its options"):
        armpy.load(custom(kind, raw, X).finish(), backends=["CpuRef"])
