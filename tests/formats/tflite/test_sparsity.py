"""Sparse constants, against LiteRT."""

import pytest

import armpy
from support.tflite_builder import ModelBuilder, assert_matches_litert, schema
from support.tflite_cases import sample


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
