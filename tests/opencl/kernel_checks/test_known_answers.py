import numpy as np
import pytest

import armpy
from armpy_opencl.kernel_checks.known_answers import KNOWN_ANSWERS


@pytest.mark.parametrize("family", KNOWN_ANSWERS)
def test_known_answers_agree_with_the_reference(family):
    case = KNOWN_ANSWERS[family]
    results = armpy.run_layer(case.layer, *case.inputs, backend="CpuRef")
    results = results if isinstance(results, tuple) else [results]
    for result, expected in zip(results, case.expected(), strict=True):
        is_a_count = expected.size == 1 and expected.item() > 4
        assert is_a_count or len(np.unique(expected)) > 4  # or a wrong kernel could hit on it
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-4)
