"""What exporters write and ONNX's node tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto
from onnx.helper import make_node

from support.onnx_models import (
    Stored,
    check_against_onnxruntime,
    load,
    make_graph,
    make_model,
    node_model,
)

IMAGE, TOKENS = (2, 2, 5, 6), (2, 5, 8)
RANDOM = np.random.default_rng(0)
INFINITIES = np.float32([np.inf, -np.inf, 1])
LARGE = np.int32([[2**30, 2**30, 2**30]])
HALVES = np.float16([60000, 1])
MASK = np.int32([[0, 0, 1, 1, 1], [1, 1, 1, 1, 0]])
OVERHANG = {"kernel_shape": [7, 2], "strides": [3, 2]}


def octets(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def check(kind, opset, operands, attributes):
    model, inputs = node_model(kind, opset, *operands, **attributes)
    for output in model.graph.output:
        output.type.tensor_type.elem_type = output.type.tensor_type.elem_type or TensorProto.FLOAT
    check_against_onnxruntime(model, inputs)


STANDARD = [
    *(("AffineGrid", 20, [(1, 2, 3), [1, 1, 2, 3]], {"align_corners": a}) for a in (0, 1)),
    ("AffineGrid", 20, [(1, 3, 4), [1, 2, 1, 4, 3]], {}),
    ("MaxPool", 12, [IMAGE], {"outputs": 2, **OVERHANG}),
    *(("AveragePool", 11, [IMAGE], {"count_include_pad": n, **OVERHANG}) for n in (0, 1)),
    ("LpPool", 18, [IMAGE], OVERHANG),
    ("Conv", 11, [IMAGE, (3, 2, 3, 3)], {"auto_pad": "", "pads": [1, 0, 1, 2]}),
    ("Resize", 13, [(0, 2, 4, 4), None, None, [0, 2, 8, 8]], {}),
    (
        "Resize",
        11,
        [IMAGE, Stored([]), Stored([1, 1, 2, 3])],
        {"mode": "linear", "coordinate_transformation_mode": "tf_half_pixel_for_nn"},
    ),
    ("Hardmax", 13, [(3, 0)], {}),
    ("Clip", 13, [INFINITIES, Stored(0)], {}),
    ("Clip", 13, [INFINITIES, None, np.float32(0)], {}),
    ("Clip", 13, [np.int64([2**62 + 1, -5]), Stored(0, np.int64)], {}),
    ("Trilu", 14, [(2, 3), Stored(2**63 - 1, np.int64)], {"upper": 0}),
    ("Trilu", 14, [(2, 3), np.int64(2**40)], {}),
    ("Sum", 13, [HALVES, HALVES, -HALVES], {}),
    *((kind, 18, [LARGE, [1]], {}) for kind in ("ReduceMean", "ReduceLogSum")),
    ("ReduceL2", 18, [np.int32([70000, 1])], {}),
    ("ReduceSum", 13, [(2, 3), [1, -1]], {}),
    ("Squeeze", 13, [(1, 3, 1), [0, 0]], {}),
    ("ThresholdedRelu", 9, [IMAGE], {"alpha": 0.5}),
]

FUSED = [
    ("FusedConv", [IMAGE, (3, 2, 3, 3), (3,), (2, 3, 3, 4)], {"activation": "Relu"}),
    *(
        ("FusedConv", [IMAGE, (3, 2, 3, 3)], {"activation": name, "activation_params": values})
        for name, values in (("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.1, 0.4]))
    ),
    ("FusedGemm", [(2, 3), (4, 3), (4,)], {"activation": "Softsign", "transB": 1, "beta": 2.0}),
    (
        "FusedGemm",
        [(2, 3), (3, 4)],
        {"activation": "Selu", "activation_alpha": 0.5, "activation_gamma": 2.0},
    ),
    ("FusedMatMul", [(2, 3, 4), (5, 3, 4)], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ("SkipSimplifiedLayerNormalization", [TOKENS, TOKENS, (8,), (8,)], {"outputs": 4}),
    *(
        (
            "Attention",
            [TOKENS, (8, 24), (24,), mask, None, None, None],
            {"num_heads": 2, "unidirectional": 1, "do_rotary": 0},
        )
        for mask in (None, MASK[1:].repeat(2, 0))
    ),
    (
        "QAttention",
        [
            *(octets(*TOKENS), octets(8, 24), (24,), Stored(0.01), Stored(0.01), MASK),
            *(np.uint8(120), np.uint8(130)),
        ],
        {"num_heads": 2},
    ),
    *(
        (
            "MatMulNBits",
            [(2, 40), Stored(octets(5, 3, 2 * bits), np.uint8), (15,), *rest],
            {"K": 40, "N": 5, "bits": bits, "block_size": 16},
        )
        for bits, rest in (
            (4, []),
            (4, [octets(10), None, (5,)]),
            (4, [(15,)]),
            (8, [octets(15)]),
            (2, []),
        )
    ),
]


@pytest.mark.parametrize("case", STANDARD, ids=lambda case: case[0])
def test_a_standard_operator(case):
    check(*case)


@pytest.mark.parametrize("case", FUSED, ids=lambda case: case[0])
def test_an_operator_of_onnxruntime(case):
    kind, operands, attributes = case
    check(kind, 17, operands, {"domain": "com.microsoft", **attributes})


def check_graph(nodes, feeds, **initializers):
    graph = make_graph(nodes, list(feeds), initializers=initializers)
    check_against_onnxruntime(make_model(graph, 18), feeds)


X = RANDOM.standard_normal((10, 9), np.float32)


def test_padding_with_a_computed_value():
    nodes = [
        make_node("ReduceMin", ["x"], ["least"], keepdims=0),
        make_node("Pad", ["x", "pads", "least"], ["y"]),
    ]
    check_graph(nodes, {"x": X}, pads=[1, -2, 0, 3])


def test_concat_skips_an_empty_input_of_another_batch():
    nodes = [make_node("Concat", ["past", "x"], ["y"], axis=1)]
    check_graph(nodes, {"x": X, "past": X[:1, :0]})


def test_a_map_over_a_sequence_and_a_tensor():
    body = make_graph([make_node("Mul", ["a", "b"], ["c"])], ["a", "b"], ["c"])
    nodes = [
        make_node("SplitToSequence", ["x"], ["rows"]),
        make_node("SequenceMap", ["rows", "x"], ["products"], body=body),
        make_node("ConcatFromSequence", ["products"], ["y"], axis=1),
    ]
    check_graph(nodes, {"x": X})


def test_resize_takes_no_axes_as_all():
    node = make_node("Resize", ["x", "", "scales"], ["y"])
    node.attribute.add(name="axes", type=AttributeProto.INTS)
    check_graph([node], {"x": X}, scales=np.float32([2, 3]))


def test_an_unused_initializer_may_have_any_type():
    check_graph([make_node("Relu", ["x"], ["y"])], {"x": X}, labels=np.array(["cat"], object))


def test_omitted_outputs_do_not_ask_for_training():
    model, inputs = node_model("BatchNormalization", 9, (3, 1), *[Stored([4])] * 4, epsilon=0.0)
    model.graph.node[0].output.extend([""] * 4)
    np.testing.assert_allclose(load(model).run(inputs)["y0"], 2 * inputs["x0"] - 4, rtol=1e-5)


def test_the_index_of_a_nan_maximum_lies_in_its_window():
    x = np.float32([[[1, np.nan, 3, 4]]])
    model, inputs = node_model("MaxPool", 12, x, kernel_shape=[2], outputs=2)
    assert load(model).run(inputs)["y1"].tolist() == [[[1, 1, 3]]]
