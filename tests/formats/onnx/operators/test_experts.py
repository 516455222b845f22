"""Mixtures of experts, against ONNX Runtime, or a plain formula where it has no CPU kernel."""

import numpy as np
import pytest

import armpy
from support.graphs import noise
from support.onnx_cases import case_model, check_node, contrib, octets
from support.onnx_models import Stored, load

TOKENS, ROUTER, HIDDEN, INNER = (2, 3, 32), (6, 4), 32, 64
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 2.0}


def floats(bias=True, **attributes):
    first = INNER * (2 if attributes.get("swiglu_fusion") else 1)
    operands = [(4, first, HIDDEN), bias and (4, first), (4, HIDDEN, INNER), bias and (4, HIDDEN)]
    return contrib("MoE", TOKENS, ROUTER, *operands, k=2, **attributes)


def quantised(bits=4, block=0, zeros=False, shares=None, **attributes):
    def projection(units, depth):
        shape = (4, units, depth // block) if block else (4, units)
        packed = octets(*shape[:-1], -(-shape[-1] * bits // 8))
        return [
            Stored(octets(4, units, depth * bits // 8), np.uint8),
            Stored(abs(noise(*shape)) / 2**bits),
            Stored(noise(4, units)),
        ], Stored(packed, np.uint8) if zeros else None

    (first, zeros1), (second, zeros2) = projection(2 * INNER, HIDDEN), projection(HIDDEN, INNER)
    operands = TOKENS, ROUTER, *first, *second, None, None, None, zeros1, zeros2, None, shares
    attributes |= {"expert_weight_bits": bits, "k": 2} | ({"block_size": block} if block else {})
    return contrib("QMoE", *operands, **CLAMPED, **attributes)


SHARES = np.linspace(0.1, 1, 24, dtype=np.float32).reshape(ROUTER)
CASES = [
    *(floats(activation_type=kind) for kind in ("relu", "gelu", "silu", "identity")),
    floats(bias=None, normalize_routing_weights=1, **SWIGLU),
    floats(**CLAMPED),
    *(quantised(block=16, normalize_routing_weights=flag) for flag in (0, 1)),
    *(quantised(block=32, shares=SHARES, normalize_routing_weights=flag) for flag in (0, 1)),
    quantised(block=16, zeros=True),
    quantised(bits=2, block=16, zeros=True),
    quantised(zeros=True),
    quantised(bits=8),
    contrib("GatedAdd", TOKENS, TOKENS, (2, 3, 1)),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def silu(x):
    return x / (1 + np.exp(-x))


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("attributes", "third", "formula"),
    [
        ({"activation_type": "relu2"}, None, lambda a, _: np.maximum(a, 0) ** 2),
        ({"activation_type": "silu"}, (4, 6, 8), lambda a, b: silu(a) * b),
        ({"activation_type": "swiglu"}, (4, 6, 8), lambda a, b: silu(a) * b),
        (SWIGLU | {"swiglu_fusion": 2}, None, lambda a, _: silu(a[:6]) * a[6:]),
        (SWIGLU | {"activation_type": "geglu"}, None, lambda a, _: gelu(a[::2]) * a[1::2]),
    ],
)
def test_the_activations_of_other_providers(attributes, third, formula):
    first = (4, 12 if "swiglu_fusion" in attributes else 6, 8)
    operands = (5, 8), (5, 4), first, None, (4, 8, 6), None, third
    attributes = attributes | {"k": 1, "normalize_routing_weights": 1}
    model, inputs = case_model(contrib("MoE", *operands, **attributes))
    x, router, up, down, *gate = (each.astype(float) for each in inputs.values())
    expected = [
        down[best] @ formula(up[best] @ token, gate[0][best] @ token if gate else None)
        for token, best in zip(x, router.argmax(1), strict=True)
    ]
    np.testing.assert_allclose(load(model).run(inputs)["y0"], expected, 1e-4, 1e-4)


@pytest.mark.parametrize(
    "attribute", [{"use_sparse_mixer": 1}, {"quant_type": "fp4"}, {"weights_prepacked": 1}]
)
def test_what_is_not_implemented_is_refused_by_name(attribute):
    with pytest.raises(armpy.UnsupportedError, match=next(iter(attribute))):
        load(case_model(quantised(**attribute))[0])
