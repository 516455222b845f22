import numpy as np
import pytest

from armpy import TensorInfo
from armpy.formats.common.packed_integers import unpack

PACKED = np.uint8([0b1000_0111, 0b1111_0010])


@pytest.mark.parametrize(
    ("bits", "dtype", "expected"),
    [
        (4, "uint8", [7, 8, 2]),
        (4, "int8", [[7, -8], [2, -1]]),
        (2, "uint8", [3, 1, 0, 2, 2, 0, 3]),
        (2, "int8", [-1, 1, 0, -2, -2]),
    ],
)
def test_the_lowest_bits_come_first_and_keep_their_sign(bits, dtype, expected):
    found = unpack(PACKED, bits, TensorInfo(np.shape(expected), dtype))
    np.testing.assert_array_equal(found, np.array(expected, dtype), strict=True)
