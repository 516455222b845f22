import itertools

import numpy as np
import pytest

from armpy_opencl.tuning.racing import clear_speedup
from armpy_opencl.tuning.trial import agree


@pytest.mark.parametrize(
    ("times", "speedup"),
    [([0.5], 2), ([0.5] * 10 + [9], 2), ([0.97], None), ([0.1, 0.1, 1.1], None), ([2], None)],
)
def test_only_a_clear_and_steady_lead_wins(times, speedup):
    assert clear_speedup(lambda: 1, itertools.cycle(times).__next__) == speedup


def test_a_device_that_speeds_up_favours_neither():
    drifting = (0.8**step for step in itertools.count()).__next__
    assert clear_speedup(drifting, drifting) is None


def test_integers_must_be_equal_and_floats_close():
    assert not agree(np.int32([10**9 + 1]), np.int32([10**9]))
    expected = np.float32([100, 0, np.nan, np.inf])
    assert agree(expected + np.float32(0.001), expected)
    assert not agree(expected + 1, expected)
    assert not agree(np.float32([100, np.nan, np.nan, np.inf]), expected)
