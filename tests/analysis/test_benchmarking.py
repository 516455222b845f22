import math

import pytest

import armpy
from armpy import analysis


def test_percentiles_are_times_of_real_runs():
    result = analysis.Benchmark({}, 0, 0, tuple(n / 100 for n in range(10, 0, -1)), 0, None)
    assert [result.percentile(p) for p in (50, 90, 99)] == [0.05, 0.09, 0.1]
    assert result.runs_per_second == pytest.approx(10 / 0.55)


@pytest.mark.parametrize("length", [{"seconds": 0}, {"seconds": math.nan}, {"runs": 0}])
def test_a_benchmark_needs_a_length(length):
    with pytest.raises(armpy.InputError, match="a benchmark takes"):
        analysis.benchmark("model.onnx", **length)
