"""Operators whose data decides the size of their result, against LiteRT."""

import numpy as np
import pytest

import armpy
from support.tflite_builder import assert_matches_litert, options, schema, single_operator
from support.tflite_cases import BLOCK, FLAGS, WHOLE, X, case, real, whole


def unique(values, index_type):
    code = getattr(schema.TensorType, index_type)
    model = single_operator(
        "UNIQUE", values, options=options("Unique", idx_out_type=code), outputs=2
    )
    model.graph.tensors[model.graph.outputs[1]].type = code
    return pytest.param(model, id="UNIQUE")


def sparse_lookup(combiner, places, shape):
    ids, weights, table = np.int32([3, 0, 3, 1]), np.float32([1, 2, 0.5, -3]), real(4, 2, 3)
    inputs = ids, np.int32(places), np.int32(shape), weights, table
    table = options("EmbeddingLookupSparse", combiner=combiner)
    return case("EMBEDDING_LOOKUP_SPARSE", *inputs, options=table, dtype="float32")


CASES = [
    *(case("WHERE", x, dtype="int64") for x in (FLAGS, WHOLE // 5, X.ravel() // 9)),
    unique(whole(30), "INT32"),
    unique(np.float32([2.5, -0.0, 2.5, 0.0, -1]), "INT64"),
    case("SEGMENT_SUM", BLOCK, np.int32([0, 1, 1])),
    *(sparse_lookup(each, [[0, 0], [0, 1], [2, 0], [2, 4]], [4, 5]) for each in range(3)),
    sparse_lookup(1, [[0, 0, 0], [0, 1, 0], [0, 1, 1], [1, 2, 0]], [2, 3, 2]),
    sparse_lookup(1, [[0], [1], [2], [3]], [4]),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


def test_where_may_find_nothing():
    """LiteRT's Python interface cannot return this."""
    model = single_operator("WHERE", FLAGS & False, dtype="int64")
    [found] = armpy.load(model.finish(), backends=["CpuRef"]).run(model.feeds).values()
    assert (found.shape, found.dtype) == ((0, 3), np.int64)


def test_a_huge_segment_is_refused_before_memory_is_taken():
    model = single_operator("SEGMENT_SUM", real(2, 64), np.int32([0, 2**30]))
    with pytest.raises(armpy.ArmpyError, match="above the limit"):
        armpy.load(model.finish(), backends=["CpuRef"]).run(model.feeds)
