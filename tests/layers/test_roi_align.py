import pytest

from armpy import layers
from armpy_layer_tests import all_cases, run_case
from armpy_reference import ReferenceBackend

CASES = [
    case
    for case in all_cases()
    if isinstance(case.descriptor, layers.RoiAlignDescriptor) and case.descriptor.sampling_ratio
]


class WithoutRoiAlign(ReferenceBackend):
    workloads = {
        kind: workload
        for kind, workload in ReferenceBackend.workloads.items()
        if kind is not layers.RoiAlignDescriptor
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_sampling_ratio_needs_no_workload(case):
    result = run_case(case, WithoutRoiAlign())
    assert result.passed, result
