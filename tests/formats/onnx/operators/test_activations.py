"""Activations, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import IMAGE, LINE, SIGNED, SMALL_IMAGE, case, check_node, each
from support.onnx_models import Stored

INFINITIES = np.float32([np.inf, -np.inf, 1])


CASES = [
    *each("Relu Sigmoid Tanh Softplus HardSwish HardSigmoid Elu Selu Celu LeakyRelu", 17, LINE),
    *each("Elu Selu Celu LeakyRelu HardSigmoid ThresholdedRelu", 18, LINE, alpha=0.7),
    *each("Gelu Mish Softsign Shrink", 20, LINE),
    case("Gelu", 20, LINE, approximate="tanh"),
    case("PRelu", 7, IMAGE, (4, 1, 1)),
    case("Clip", 7, LINE, min=-0.5),
    case("Clip", 13, LINE, None, Stored(0.5)),
    case("Clip", 13, LINE, Stored(1), Stored(0)),
    case("Clip", 13, SIGNED, np.int32(-1), np.int32(5)),
    case("Clip", 13, LINE),
    case("Clip", 13, INFINITIES, Stored(0)),
    case("Clip", 13, INFINITIES, None, np.float32(0)),
    case("Clip", 13, np.int64([2**62 + 1, -5]), Stored(0, np.int64)),
    case("ThresholdedRelu", 9, SMALL_IMAGE, alpha=0.5),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
