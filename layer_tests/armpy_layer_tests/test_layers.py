"""Every case on every chosen backend: what `pytest --pyargs armpy_layer_tests` collects."""

import pytest

from armpy import IBackend
from armpy_layer_tests import LayerCase, Status, all_cases, run_case
from armpy_layer_tests.plugin import COMPUTED_ON, DECLINED_BY


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_layer(armpy_backend: IBackend, case: LayerCase, request: pytest.FixtureRequest) -> None:
    result = run_case(case, armpy_backend)
    if result.computed:
        request.node.user_properties.append((COMPUTED_ON, result.backend))
    if result.status is Status.UNSUPPORTED:
        request.node.user_properties.append((DECLINED_BY, result.backend))
        pytest.skip(f"unsupported by {result.backend}: {result.message}")
    if result.status is Status.FAILED:
        pytest.fail(str(result), pytrace=False)
