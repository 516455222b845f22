"""The gpu schedule refuses a layer that one work-item would take too long to compute."""

import pytest

import armpy
from armpy import layers


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [
        (layers.CumSumDescriptor(), lambda n: [armpy.TensorInfo((n,))]),
        (layers.TopKDescriptor(9), lambda n: [armpy.TensorInfo((2, n), "float16")]),
        (
            layers.ScatterNdDescriptor("add"),
            lambda n: [*map(armpy.TensorInfo, [(9,), (n, 1), (n,)], ["int32"] * 3)],
        ),
    ],
)
def test_a_walk_that_could_outlast_a_watchdog_is_refused(opencl, gpu, layer, inputs):
    short, long = (armpy.WorkloadInfo(inputs(n), layer.infer(inputs(n))) for n in (10**6, 10**7))
    assert gpu.why_unsupported(layer, short) is None
    assert "watchdog" in gpu.why_unsupported(layer, long)
    assert armpy.get_backend(opencl, {"schedule": "cpu"}).why_unsupported(layer, long) is None
