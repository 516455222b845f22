"""DequantizeLinear before a product or a gather leaves the weights narrow."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from armpy.formats.model import Request
from armpy.formats.reading import read_model
from support.onnx_models import check_against_onnxruntime, parsed_model

RANDOM = np.random.default_rng(0)
FEEDS = {"x": RANDOM.standard_normal((2, 40), np.float32), "i": np.int64([[4, -1, 0]])}
PRODUCT, GATHER = "BlockQuantizedMatMul", "BlockQuantizedGather"


def checked(body, shape, scale_shape, settings, kind="int4", zeros=False, real=np.float32):
    """Compare a model in which `body` reads the dequantised `w`, and return its network."""
    dequantize = f"w = DequantizeLinear{settings}(q, s{', z' * zeros})"
    model = parsed_model(
        f"(float[2, 40] x, int64[1, 3] i) => (float y) {{{dequantize} {body}}}", 25
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    dtype = np.dtype(getattr(ml_dtypes, kind, kind))
    low, high = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
    stored = {
        "q": RANDOM.integers(low, high + 1, shape).astype(dtype),
        "s": RANDOM.uniform(0.1, 1, scale_shape).astype(real),
        "z": RANDOM.integers(low, high + 1, scale_shape).astype(dtype),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in stored.items())
    check_against_onnxruntime(model, FEEDS, tolerance=1e-5 if real is np.float32 else 2e-3)
    request = Request({name: x.shape for name, x in FEEDS.items()})
    network = read_model(model.SerializeToString()).trace(request)
    network.prune()
    return network


def kinds(network):
    return {layer.descriptor.kind for layer in network.layers}


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("kind", ["int4", "uint4", "int2", "uint2", "int8", "uint8"])
def test_every_type_in_ragged_blocks(kind, zeros):
    network = checked("y = MatMul(x, w)", (40, 5), (3, 5), "<axis=0, block_size=16>", kind, zeros)
    assert kinds(network) == {PRODUCT}


ROWS = (5, 40), (5, 3), "<axis=-1, block_size=16>"
FORMS = {
    "transposed": (PRODUCT, "t = Transpose(w) y = MatMul(x, t)", *ROWS),
    "gemm": (PRODUCT, "y = Gemm<transB=1, alpha=2.0>(x, w)", *ROWS),
    "gather": (GATHER, "y = Gather(w, i)", *ROWS),
    "per channel": (PRODUCT, "y = MatMul(x, w)", (40, 5), (5,), ""),
    "per row": (GATHER, "y = Gather(w, i)", (5, 40), (5,), "<axis=0>"),
    "per tensor": (PRODUCT, "y = MatMul(x, w)", (40, 5), (), ""),
    "odd blocks": (PRODUCT, "y = MatMul(x, w)", (40, 5), (6, 5), "<axis=0, block_size=7>"),
    "reshaped": (
        PRODUCT,
        "to = Constant<value_ints=[5, 40]>() r = Reshape(w, to) y = Gemm<transB=1>(x, r)",
        *((25, 8), (25,), "<axis=0>"),
    ),
    "blocks across rows": ("BatchMatMul", "y = MatMul(x, w)", (40, 5), (40, 2), "<block_size=4>"),
    "reshaped across blocks": (
        "Gather",
        "to = Constant<value_ints=[10, 20]>() r = Reshape(w, to) y = Gather(r, i)",
        *ROWS,
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form(name):
    kind, *form = FORMS[name]
    assert kind in kinds(checked(*form, zeros=True))


def test_8_bits_with_a_scale_for_each_channel_are_left_to_the_float_product():
    assert PRODUCT not in kinds(checked("y = MatMul(x, w)", (40, 5), (5,), "", "int8"))


@pytest.mark.parametrize("real", [np.float32, np.float16])
def test_a_tied_embedding_is_one_set_of_constants(real):
    body = "e = Gather(w, i) t = Transpose(w) p = MatMul(e, t) y = Cast<to=1>(p)"
    network = checked(body, *ROWS, "uint4", True, real)
    assert {PRODUCT, GATHER} <= kinds(network)
    assert len({x.constant.key for each in network.layers for x in each.inputs if x.constant}) == 3
