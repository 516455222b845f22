"""One plan serves a TFLite model at every size, and at every value of a computed argument."""

import numpy as np
import pytest

import armpy
from support.request_series import assert_one_plan, reading_count
from support.shared_models import assert_outputs_match
from support.tflite_builder import ModelBuilder, options, run_litert, single_operator
from support.tflite_cases import SAME, fixed, real, sample, window

X = real(4, 6)


def ints(*values):
    return np.array(values, np.int32)


def series(kind, requests, free=(), readings=0, **settings):
    """One operator, and the operands of each request. `free` lists the inputs of free sizes."""
    builder = single_operator(kind, *requests[0], **settings)
    for position in free:
        tensor = builder.graph.tensors[builder.graph.inputs[position]]
        tensor.shapeSignature = [-1] * len(tensor.shape)
    feeds = [single_operator(kind, *each, **settings).feeds for each in requests]
    return pytest.param(builder.finish(), feeds, readings, id=kind)


def on_shapes(kind, shapes, *others, dtype="float32", **settings):
    return series(kind, [(sample(*x, dtype=dtype), *others) for x in shapes], [0], **settings)


def resizes():
    for kind, dtype, corners, centres in [
        ("ResizeBilinear", "float32", False, True),
        ("ResizeBilinear", "uint8", True, False),
        ("ResizeBilinear", "int8", False, True),
        ("ResizeBilinear", "int8", True, False),
        ("ResizeNearestNeighbor", "float32", False, False),
        ("ResizeNearestNeighbor", "float32", True, True),
    ]:
        requests = [
            (sample(*shape, dtype=dtype), ints(*size))
            for shape, size in [
                ((1, 4, 5, 2), (7, 9)),
                ((2, 1, 9, 2), (3, 1)),
                ((1, 6, 3, 2), (6, 8)),
            ]
        ]
        name = "RESIZE_BILINEAR" if kind == "ResizeBilinear" else "RESIZE_NEAREST_NEIGHBOR"
        table = options(kind, align_corners=corners, half_pixel_centers=centres)
        yield series(name, requests, [0], 1, options=table)


ROWS, IMAGES = [(2, 5), (1, 1), (7, 3)], [(1, 8, 9, 2), (2, 5, 4, 2), (1, 1, 1, 2)]
FILTERS = fixed(real(3, 3, 3, 2))
SERIES = [
    series(
        "SHAPE",
        [(real(*x),) for x in ROWS],
        [0],
        dtype="int32",
        options=options("Shape", out_type=2),
    ),
    on_shapes("RESHAPE", ROWS, [-1, 1]),
    on_shapes("SLICE", ROWS, [0, 0], [-1, 1]),
    on_shapes(
        "STRIDED_SLICE", ROWS, [-1, 0], [1, 1], [1, 1], options=options("StridedSlice", offset=True)
    ),
    on_shapes("MATRIX_DIAG", ROWS),
    on_shapes(
        "CONV_2D", IMAGES, FILTERS, fixed(real(3)), options=window("Conv2D", (2, 2), padding=SAME)
    ),
    series("MATRIX_SET_DIAG", [(real(*x), real(min(x))) for x in ROWS], [0, 1]),
    series(
        "DYNAMIC_UPDATE_SLICE",
        [(real(*x), real(*y, seed=1), ints(1, 2)) for x, y in [((4, 6), (2, 6)), ((3, 3), (3, 1))]],
        [0, 1],
    ),
    series(
        "REVERSE_SEQUENCE",
        [(real(n, m), np.full(n, m // 2 + 1, np.int32)) for n, m in ROWS],
        [0, 1],
        options=options("ReverseSequence", seq_dim=1),
    ),
    series("RESHAPE", [(X, ints(*x)) for x in [(3, 8), (-1, 2), (24, -1)]], readings=1),
    series("SLICE", [(X, ints(1, 0), ints(2, 3)), (X, ints(0, 4), ints(-1, -1))], readings=2),
    series(
        "STRIDED_SLICE",
        [(X, ints(1, 0), ints(2, 3), [1, 2]), (X, ints(-1, -5), ints(0, 9), [1, 2])],
        readings=2,
        options=options("StridedSlice", shrink_axis_mask=1),
    ),
    series("TILE", [(X, ints(1, 1)), (X, ints(2, 3))], readings=1),
    series(
        "PADV2",
        [(X, ints((0, 0), (0, 0)), real()), (X, ints((1, 2), (0, 3)), real(seed=1))],
        readings=1,
    ),
    series(
        "MIRROR_PAD",
        [(X, ints((1, 0), (0, 0))), (X, ints((1, 2), (0, 3)))],
        readings=1,
        options=options("MirrorPad"),
    ),
    series("FILL", [(ints(1, 1), real()), (ints(3, 2), real(seed=1))], readings=1, dtype="float32"),
    series("BROADCAST_TO", [(real(4, 1), ints(1, 4, 1)), (real(4, 1), ints(2, 4, 3))], readings=1),
    series(
        "BROADCAST_ARGS",
        [(ints(4, 1), ints(3)), (ints(2, 5), ints(1)), (ints(1, 2), ints(2))],
        readings=2,
    ),
    series(
        "SPLIT_V",
        [(X, ints(*x), 1) for x in [(1, 5), (-1, 2), (3, -1)]],
        readings=1,
        outputs=2,
        options=options("SplitV", num_splits=2),
    ),
    series(
        "RANGE", [[np.array(n, np.int32) for n in x] for x in [(0, 1, 1), (9, -4, -3)]], readings=3
    ),
    series(
        "RANGE",
        [[np.array(n, np.float32) for n in x] for x in [(0, 1, 0.25), (9, -4, -3)]],
        readings=1,
    ),
    series(
        "ONE_HOT",
        [(ints(0, 2), ints(n), real(), real(seed=1)) for n in (1, 4)],
        readings=1,
        dtype="float32",
        options=options("OneHot", axis=-1),
    ),
    series(
        "SCATTER_ND",
        [(ints((0,), (2,)), real(2), ints(n)) for n in (3, 6)],
        readings=1,
        dtype="float32",
    ),
    series("UNSORTED_SEGMENT_SUM", [(X, ints(0, 1, 0, 1), ints(n)) for n in (2, 5)], readings=1),
    series(
        "SPACE_TO_BATCH_ND",
        [(real(1, n, 4, 2), [2, 2], ints((0, n % 2), (1, 1))) for n in (4, 7, 1)],
        [0],
        1,
    ),
    series(
        "TRANSPOSE_CONV",
        [
            (ints(n, 2 * h - odd, 2 * w, 3), FILTERS, real(n, h, w, 2))
            for n, h, w, odd in [(1, 3, 4, 0), (2, 2, 1, 1)]
        ],
        [1],
        1,
        dtype="float32",
        options=window("TransposeConv", (2, 2), padding=SAME),
    ),
    *resizes(),
]


def run_series(content, feeds, backend):
    session = armpy.load(content, backends=[backend])
    for inputs in feeds:
        assert_outputs_match(session.run(inputs), run_litert(content, inputs), 1e-5)
    return session


@pytest.mark.parametrize(("content", "feeds", "readings"), SERIES)
def test_one_plan_serves_a_series(content, feeds, readings):
    session = run_series(content, feeds, "CpuRef")
    assert_one_plan(session)
    assert reading_count(session) == readings


@pytest.mark.slow
@pytest.mark.parametrize(("content", "feeds", "readings"), SERIES)
def test_one_plan_serves_a_series_on_the_device(content, feeds, readings, opencl):
    assert_one_plan(run_series(content, feeds, opencl))


def test_shape_arithmetic_as_the_converter_writes_it_needs_no_reading():
    model = ModelBuilder()
    x = model.input(real(2, 3, 4), name="x", shape=(-1, -1, 4))
    shape, batch, packed, product = (model.tensor(x, "int32") for x in [(3,), (), (2,), ()])
    one, zero, y = model.constant(ints(1)), model.constant(ints(0)), model.tensor((1, 4))
    model.operator("SHAPE", [x], [shape], options("Shape", out_type=2))
    first = options("StridedSlice", shrink_axis_mask=1)
    model.operator("STRIDED_SLICE", [shape, zero, one, one], [batch], first)
    rest = model.tensor((2,), "int32")
    model.operator("GATHER", [shape, model.constant(ints(1, 2))], [rest], options("Gather"))
    model.operator("REDUCE_PROD", [rest, zero], [product], options("Reducer"))
    model.operator("PACK", [product, batch], [packed], options("Pack", values_count=2))
    model.operator("RESHAPE", [x, packed], [y])
    feeds = [{"x": real(*sizes, 4)} for sizes in ROWS]
    session = run_series(model.finish(y), feeds, "CpuRef")
    assert_one_plan(session)
    assert reading_count(session) == 0
