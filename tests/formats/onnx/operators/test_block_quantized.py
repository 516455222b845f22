"""MatMulNBits and GatherBlockQuantized, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx.numpy_helper import from_array

import armpy
from armpy.formats.model import Request
from armpy.formats.reading import read_model
from support.onnx_cases import MICROSOFT, octets
from support.onnx_models import (
    Stored,
    check_against_onnxruntime,
    load,
    make_graph,
    make_model,
    node_model,
    value_info,
)

RANDOM = np.random.default_rng(0)
SHUFFLED = RANDOM.permutation(48).astype(np.int32) // 16
INDICES = np.int64([[2, -1, 0], [1, 1, -3]])


def floats(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def one_node(kind, operands, dtype=np.float32, given=1, **attributes):
    """A model whose only input is the operand at `given`. The others are stored."""
    operands = [
        x if x is None or at == given else Stored(x, x.dtype) for at, x in enumerate(operands)
    ]
    model, inputs = node_model(kind, 21, *operands, domain=MICROSOFT, **attributes)
    model.graph.output[0].CopyFrom(value_info("y0", None, dtype))
    return model, inputs


def product(*rest, bits=4, depth=40, dtype=np.float32, **attributes):
    operands = floats(2, 3, depth, dtype=dtype), octets(5, 3, 2 * bits), floats(15, dtype=dtype)
    attributes = {"K": depth, "N": 5, "block_size": 16, "bits": bits, **attributes}
    return one_node("MatMulNBits", [*operands, *rest], dtype, 0, **attributes)


def gather(data, scales, zeros=None, indices=INDICES, **attributes):
    operands = data, indices, scales, *([] if zeros is None else [zeros])
    attributes = {"block_size": 16, **attributes}
    return one_node("GatherBlockQuantized", operands, scales.dtype, **attributes)


def nibbles(dtype, *shape):
    return (octets(*shape) % 16).view(dtype)


def traced(model, inputs):
    request = Request({name: x.shape for name, x in inputs.items()})
    network = read_model(model.SerializeToString()).trace(request)
    network.prune()
    return network


def kinds(model, inputs):
    return [layer.descriptor.kind for layer in traced(model, inputs).layers]


NARROW_PRODUCTS = {
    "4 bits": product(),
    "2 bits": product(bits=2),
    "2 bits, zero points": product(octets(5, 1), bits=2),
    "8 bits, zero points": product(octets(15), bits=8),
    "zero points and bias": product(octets(10), None, floats(5)),
    "bias alone": product(None, None, floats(5)),
    "float zero points": product(floats(15), accuracy_level=4),
    "g_idx in order": product(None, np.arange(40, dtype=np.int32) // 16),
    "g_idx shuffled": product(floats(15), SHUFFLED, floats(5), depth=48),
    "float16": product(octets(10), None, floats(5, dtype=np.float16), dtype=np.float16),
}


@pytest.mark.parametrize("name", NARROW_PRODUCTS)
def test_products_keep_their_weights_narrow(name):
    model, inputs = NARROW_PRODUCTS[name]
    check_against_onnxruntime(model, inputs, tolerance=2e-3 if name == "float16" else 1e-5)
    assert "BlockQuantizedMatMul" in kinds(model, inputs)


@pytest.mark.parametrize("zeros", [None, floats(5, 3)])
def test_groups_may_differ_in_size(zeros):
    check_against_onnxruntime(*product(zeros, SHUFFLED % 2, floats(5), depth=48))


@pytest.mark.parametrize("groups", [SHUFFLED, SHUFFLED % 2])
def test_packed_zero_points_count_beside_a_g_idx(groups):
    """ONNX Runtime 1.32 ignores them there, so it is given the same numbers as floats."""
    model, inputs = product(np.uint8([[0x21, 0x0F]] * 5), groups, depth=48)
    session = load(model)
    model.graph.initializer[2].CopyFrom(from_array(np.float32([[1, 2, 15]] * 5), "x3"))
    check_against_onnxruntime(model, inputs, session=session)


def test_empty_weights_leave_the_bias():
    operands = floats(2, 32), octets(5, 0, 8), floats(0), None, None, floats(5)
    model, inputs = one_node("MatMulNBits", operands, given=0, K=32, N=5, block_size=16)
    assert load(model).run(inputs)["y0"].tolist() == [operands[-1].tolist()] * 2


@pytest.mark.parametrize("level", range(5))
def test_only_accuracy_level_4_allows_rounded_activations(level):
    [layer] = traced(*product(accuracy_level=level)).layers
    assert layer.descriptor.round_activations == (level == 4)


INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4
TABLES = {
    "4 bits": gather(octets(3, 24), floats(3, 3)),
    "4 bits, ragged": gather(octets(3, 20), floats(3, 3), octets(3, 2)),
    "a block far longer than a row": gather(octets(3, 20), floats(3, 1), block_size=2**30),
    "2 bits": gather(octets(3, 12), floats(3, 3), octets(3, 1), bits=2),
    "8 bits": gather(octets(3, 40), floats(3, 3), bits=8, quantize_axis=-1),
    "float16": gather(octets(3, 24), floats(3, 3, dtype=np.float16)),
    "int4": gather(nibbles(INT4, 3, 37), floats(3, 3)),
    "int4, zero points": gather(nibbles(INT4, 3, 37), floats(3, 3), nibbles(INT4, 3, 3)),
    "uint4": gather(nibbles(UINT4, 3, 37), floats(3, 3)),
    "uint4, zero points": gather(nibbles(UINT4, 3, 37), floats(3, 3), nibbles(UINT4, 3, 3)),
}
OTHER_GATHERS = {
    "packed, rank 3": gather(octets(3, 2, 24), floats(3, 2, 3), octets(3, 2, 2), quantize_axis=2),
    "packed, no zero points": gather(octets(3, 2, 16), floats(3, 2, 2), quantize_axis=2),
    "middle axis": gather(nibbles(INT4, 3, 20, 2), floats(3, 2, 2), nibbles(INT4, 3, 2, 2)),
    "columns": gather(nibbles(UINT4, 20, 3), floats(2, 3), gather_axis=1, quantize_axis=0),
    "one axis for both": gather(
        nibbles(INT4, 2, 20), floats(2, 2), nibbles(INT4, 2, 2), gather_axis=-1
    ),
    "one index": gather(
        nibbles(INT4, 3, 2, 20), floats(3, 2, 2), indices=np.array(1), quantize_axis=2
    ),
    "float8": gather(floats(3, 20, dtype=ml_dtypes.float8_e4m3fn), floats(1, 1), block_size=0),
}


@pytest.mark.parametrize("name", [*TABLES, *OTHER_GATHERS])
def test_gathers_agree(name):
    model, inputs = (TABLES | OTHER_GATHERS)[name]
    check_against_onnxruntime(model, inputs, tolerance=1e-3 if name == "float16" else 1e-6)
    assert ("BlockQuantizedGather" in kinds(model, inputs)) == (name in TABLES)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (product(weight_prepacked=1), "weight_prepacked=1"),
        (product(accuracy_level=5), "accuracy_level=5"),
        (product(bits=3), "bits=3"),
        (product(K=41), "K = 41"),
        (product(N=4), "the weights are"),
        (product(octets(7)), "the zero points are"),
        (product(None, SHUFFLED + 1, depth=48), "g_idx"),
        (gather(octets(3, 24), floats(3, 2)), "the scales are"),
        (gather(octets(3, 24), floats(3, 3), octets(3, 3)), "the zero points are"),
        (gather(octets(3, 24), floats(3, 3), gather_axis=1), "gather_axis"),
        (gather(octets(3, 24), floats(3, 3), block_size=0), "block_size"),
        (gather(floats(3, 24), floats(3, 3)), "data of type float32"),
    ],
)
def test_refusals_name_the_cause(model, words):
    with pytest.raises(armpy.ArmpyError, match=words):
        load(model[0]).run(model[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_tied_embedding_is_one_set_of_constants(dtype):
    sizes = {"block_size": 16, "domain": MICROSOFT}
    nodes = [
        helper.make_node("Reshape", ["codes", "flat"], ["table"]),
        helper.make_node("GatherBlockQuantized", ["table", "i", "scales"], ["x"], **sizes),
        helper.make_node("MatMulNBits", ["x", "codes", "scales"], ["y"], K=32, N=3, **sizes),
    ]
    stored = {"codes": octets(3, 2, 8), "flat": [3, 16], "scales": floats(3, 2, dtype=dtype)}
    ends = [value_info("i", (2, 3), np.int64)], [value_info("y", None, dtype)]
    model = make_model(make_graph(nodes, *ends, stored))
    check_against_onnxruntime(model, {"i": INDICES}, tolerance=2e-3)
    network = traced(model, {"i": INDICES})
    assert len({x.constant for layer in network.layers for x in layer.inputs if x.constant}) == 2
