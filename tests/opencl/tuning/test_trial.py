import numpy as np

from armpy_opencl.tuning.trial import agree


def test_integers_must_be_equal_and_floats_close():
    assert not agree(np.int32([10**9 + 1]), np.int32([10**9]))
    expected = np.float32([100, 0, np.nan, np.inf])
    assert agree(expected + np.float32(0.001), expected)
    assert not agree(expected + 1, expected)
    assert not agree(np.float32([100, np.nan, np.nan, np.inf]), expected)
