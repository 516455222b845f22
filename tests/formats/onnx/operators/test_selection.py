"""Operators whose data decides the size of their result, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_cases import SIGNED, SPECIAL, case, check_node, octets
from support.onnx_models import Stored, check_against_onnxruntime, parsed_model
from support.request_series import plans_of

FEW_VALUES = (octets(3, 9, 2) % 2).astype(np.float32)

CASES = [
    *(case("NonZero", 13, x) for x in (SIGNED, SPECIAL, FEW_VALUES, SIGNED > 9, SIGNED[:0])),
    *(case("NonZero", 13, np.array(x)) for x in (True, False)),
    case("NonZero", 13, Stored(SIGNED)),
    *(case("Compress", 11, (2, 3), SIGNED[0] > 0, axis=axis) for axis in (None, 0, -1)),
    case("Compress", 11, (2, 3), SIGNED.ravel() != 0, axis=1),
    *(
        case("Unique", 11, x, outputs=4, axis=axis, sorted=order)
        for x, axis in ((SIGNED.astype(np.int64), None), (FEW_VALUES, 0), (FEW_VALUES, -2))
        for order in (0, 1)
    ),
    case("Unique", 11, Stored([3, -0.0, 3, 0.0, -np.inf]), outputs=2),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


MASKING = """(float[rows, columns] x) => (float[?] y, int64[?] groups, int64[?] sizes) {
    zero = Constant <value_float = 0.0> ()
    mask = Greater (x, zero)
    found = NonZero (mask)
    again = NonZero (mask)
    places = Transpose (found)
    same_places = Transpose (again)
    picked = GatherND (x, places)
    twin = GatherND (x, same_places)
    doubled = Add (picked, twin)
    y, firsts, groups, sizes = Unique <sorted = 0> (doubled)
}"""


@pytest.mark.parametrize(
    "backend", ["CpuRef", pytest.param("GpuAcc", marks=pytest.mark.slow)], indirect=True
)
def test_one_plan_serves_every_size_and_count_above_zero(backend):
    random = np.random.default_rng(0)
    feeds = [random.integers(-9, 9, shape) for shape in ((4, 7), (150, 130), (1, 30), (9, 2))]
    feeds += [[[3]], [[1, 2], [3, 4]], [[0, 5, 5]]]
    feeds = [{"x": np.float32(each)} for each in feeds]
    session = check_against_onnxruntime(parsed_model(MASKING), *feeds, backend=backend)
    assert len(plans_of(session)) == 1


def test_searches_of_one_mask_are_shared():
    session = check_against_onnxruntime(parsed_model(MASKING), {"x": FEW_VALUES[0]})
    assert [each.kind for each in session.placement].count("NonZero") == 1


def test_a_count_may_fall_to_zero_and_rise_again():
    feeds = [{"x": np.float32(each)} for each in ([[1, 2]], [[-1, -2]], [[0, 3, 3]], [[0]])]
    check_against_onnxruntime(parsed_model(MASKING), *feeds)
