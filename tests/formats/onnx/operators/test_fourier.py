"""Fourier transforms, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import case, check_node
from support.onnx_models import Stored

CASES = [
    case("DFT", 20, (2, 8, 3, 2), Stored(4, np.int64), Stored(1, np.int64), inverse=1),
    case("DFT", 20, (2, 6, 1), Stored(8, np.int64), onesided=1),
    case("STFT", 20, (2, 30, 1), Stored(3, np.int64), (8,)),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
