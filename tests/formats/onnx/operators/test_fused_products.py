"""Fused products, against ONNX Runtime."""

import pytest

from support.onnx_cases import MICROSOFT, SMALL_IMAGE, case, check_node

CASES = [
    case(
        "FusedConv",
        17,
        SMALL_IMAGE,
        (3, 2, 3, 3),
        (3,),
        (2, 3, 3, 4),
        activation="Relu",
        domain=MICROSOFT,
    ),
    *(
        case(
            "FusedConv",
            17,
            SMALL_IMAGE,
            (3, 2, 3, 3),
            activation=name,
            activation_params=values,
            domain=MICROSOFT,
        )
        for name, values in (("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.1, 0.4]))
    ),
    case(
        "FusedGemm",
        17,
        (2, 3),
        (4, 3),
        (4,),
        activation="Softsign",
        transB=1,
        beta=2.0,
        domain=MICROSOFT,
    ),
    case(
        "FusedGemm",
        17,
        (2, 3),
        (3, 4),
        activation="Selu",
        activation_alpha=0.5,
        activation_gamma=2.0,
        domain=MICROSOFT,
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
