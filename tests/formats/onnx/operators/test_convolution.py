"""Convolution, against ONNX Runtime."""

import pytest

from support.onnx_cases import IMAGE, LINE, SMALL_IMAGE, VOLUME, case, check_node

CASES = [
    case("Conv", 7, IMAGE, (6, 4, 3, 2), (6,), pads=[0, 1, 2, 3], strides=[2, 1]),
    case("Conv", 11, IMAGE, (8, 1, 3, 3), group=4, dilations=[2, 1]),
    case("Conv", 11, LINE, (6, 2, 3), (6,), group=2, pads=[2, 1], strides=[2]),
    case(
        "Conv", 11, VOLUME, (4, 1, 2, 3, 2), (4,), group=2, pads=[1, 0, 1] * 2, dilations=[2, 1, 1]
    ),
    case("Conv", 11, VOLUME, (3, 2, 3, 1, 2), strides=[2, 1, 2]),
    case("ConvTranspose", 11, IMAGE, (4, 3, 2, 2), (3,), strides=[2, 2]),
    case("ConvTranspose", 11, IMAGE, (4, 3, 3, 4), group=2, strides=[3, 2], pads=[1, 0, 2, 1]),
    case(
        "ConvTranspose", 11, LINE, (4, 2, 2), (2,), strides=[3], dilations=[2], output_padding=[2]
    ),
    case("ConvTranspose", 11, IMAGE, (4, 1, 3, 3), strides=[2, 2], output_shape=[14, 15]),
    case("ConvTranspose", 11, VOLUME, (2, 3, 3, 2, 1), strides=[2, 1, 2]),
    *(
        item
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
        for item in (
            case("Conv", 11, IMAGE, (3, 4, 2, 3), auto_pad=mode, strides=[2, 2]),
            case("ConvTranspose", 11, IMAGE, (4, 2, 3, 4), auto_pad=mode, strides=[2, 2]),
        )
    ),
    case("Conv", 11, SMALL_IMAGE, (3, 2, 3, 3), auto_pad="", pads=[1, 0, 1, 2]),
    case(
        "Col2Im",
        20,
        (2, 12, 12),
        [5, 4],
        [2, 3],
        pads=[1, 0, 2, 2],
        dilations=[2, 1],
        strides=[2, 1],
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)
