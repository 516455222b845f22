"""Movement, against LiteRT."""

import numpy as np
import pytest

import armpy
from armpy import Quantization
from support.tflite_builder import assert_matches_litert, options, single_operator
from support.tflite_cases import BLOCK, IMAGE, POSITIVE, ROW, X, case, fixed, int8, real, strided

PADDING = [[0, 1], [2, 0], [1, 2]]


CASES = [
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
    case("TRANSPOSE", X, [-1, 0, 1]),
    case("TILE", X, [2, 1, 3]),
    case("SPACE_TO_DEPTH", real(2, 4, 6, 3), options=options("SpaceToDepth", block_size=2)),
    case("DEPTH_TO_SPACE", real(2, 2, 3, 8), options=options("DepthToSpace", block_size=2)),
    case("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[1, 0], [1, 2]]),
    case("SPACE_TO_BATCH_ND", X, [2], [[0, 1]]),
    case("BATCH_TO_SPACE_ND", real(12, 2, 3, 2), [2, 3], [[1, 0], [1, 2]]),
    case(
        "REVERSE_SEQUENCE",
        BLOCK,
        np.int32([3, 0, 1, 2, 3]),
        options=options("ReverseSequence", batch_dim=2),
    ),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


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
