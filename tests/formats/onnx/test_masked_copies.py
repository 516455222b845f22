import numpy as np
import pytest

from support.onnx_models import check_against_onnxruntime, parsed_model
from support.request_series import arrays, assert_one_plan, reading_count


def assignment(source="x", written="m", cut="Slice(flat, zero, count, zero)"):
    """`y = -x; y[written] = source[x > 0]`, in the nodes that PyTorch writes."""
    return parsed_model(f"""(float[n, 3] x) => (float[] y)
        <float low = {{0}}, int64[1] zero = {{0}},
         int64[1] minus = {{-1}}, int64[1] far = {{-99}}> {{
        m = Greater(x, low)  base = Neg(x)  wide = Concat<axis=1>(base, x)
        rolled = Slice(m, minus, far, zero, minus)
        a = NonZero(m)  read = Transpose<perm=[1, 0]>(a)  picked = GatherND({source}, read)
        shape = Shape(base)  grown = Expand({written}, shape)  b = NonZero(grown)
        at = Transpose<perm=[1, 0]>(b)  size = Shape(at)  count = Gather(size, zero)
        flat = Reshape(picked, minus)  updates = {cut}  y = ScatterND(base, at, updates)
    }}""")


def requests():
    first, second = arrays([(4, 3), (1, 3)])
    return [{"x": x} for x in (first, second, -np.abs(first), np.abs(second))]


def test_a_masked_copy_needs_no_reading():
    session = check_against_onnxruntime(assignment(), *requests())
    assert_one_plan(session)
    assert reading_count(session) == 0


@pytest.mark.parametrize(
    "change",
    [{"source": "wide"}, {"written": "rolled"}, {"cut": "Slice(flat, minus, far, zero, minus)"}],
)
def test_a_like_assignment_keeps_its_meaning(change):
    assert reading_count(check_against_onnxruntime(assignment(**change), *requests()[:2])) > 0
