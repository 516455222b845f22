"""Every case on every chosen backend: what `pytest --pyargs armpy_layer_tests` collects."""

import pytest

from armpy import IBackend
from armpy_layer_tests import LayerCase, Status, all_cases, run_case
from armpy_layer_tests.reports import NOTHING_COMPUTED


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_layer(armpy_backend: IBackend, case: LayerCase) -> None:
    result = run_case(case, armpy_backend)
    if result.status is Status.UNSUPPORTED:
        pytest.skip(f"unsupported by {result.backend}: {result.message}")
    if result.status is Status.FAILED:
        pytest.fail(str(result), pytrace=False)


def test_the_backend_computes_some_case(armpy_backend: IBackend) -> None:
    """Without this, a backend that refuses every layer would pass."""
    if not any(run_case(case, armpy_backend).computed for case in all_cases()):
        pytest.fail(NOTHING_COMPUTED, pytrace=False)
