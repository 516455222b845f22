import itertools

import pytest

from armpy_opencl.tuning.racing import clear_speedup


@pytest.mark.parametrize(
    ("times", "speedup"),
    [([0.5], 2), ([0.5] * 10 + [9], 2), ([0.97], None), ([0.1, 0.1, 1.1], None), ([2], None)],
)
def test_only_a_clear_and_steady_lead_wins(times, speedup):
    assert clear_speedup(lambda: 1, itertools.cycle(times).__next__) == speedup


def test_a_device_that_speeds_up_favours_neither():
    drifting = (0.8**step for step in itertools.count()).__next__
    assert clear_speedup(drifting, drifting) is None
