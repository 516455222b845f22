"""Where a float16 model keeps float32, and where it rounds."""

import numpy as np
import pytest

from support.onnx_models import check_against_onnxruntime, load, parsed_model

#: Its square is beyond float16.
LARGE = np.full((2, 2), 300, np.float16)
SAME = '<domain: "local", opset_import: ["": 17]> Same (p) => (q) { q = Transpose(p) }'
BRANCH = "() => (float16[2, 2] t) { t = Abs(a) }"


def test_a_sum_of_squares_may_exceed_float16(backend):
    model = parsed_model("""(float16[3, 512] x) => (float16[3, 512] y) <int64[1] axes = {1}> {
        squares = Mul(x, x)
        total = ReduceSum(squares, axes)
        length = Sqrt(total)
        y = Div(x, length)
    }""")
    x = np.random.default_rng(0).normal(0, 100, (3, 512)).astype(np.float16)
    found = load(model, backend).run(x)["y"]
    assert found.dtype == np.float16
    exact = x / np.linalg.norm(x.astype(float), axis=1, keepdims=True)
    np.testing.assert_allclose(found, exact, rtol=2**-10, atol=1e-7)


@pytest.mark.parametrize(
    ("between", "root"),
    [
        ("b = Abs(a)", 300),
        ("b = Transpose(a)", 300),
        ("b = Max(a, x)", 300),
        ("s = Shape(a) b = Reshape(a, s)", 300),
        ("b = local.Same(a)", 300),
        ("b = CastLike(a, x)", 300),
        ("t = Cast<to = 1>(a) u = Abs(t) b = Cast<to = 10>(u)", 300),
        ("t = Cast<to = 6>(a) b = Cast<to = 10>(t)", 300),
        ("t = Transpose(a) u = Identity(t) v = Min(u, x) w = Sub(v, x) b = Add(a, w)", 300),
        ("t = Transpose(a) b = Identity(t)", np.inf),
        ("t = Cast<to = 1>(a) u = Abs(t) v = Cast<to = 10>(u) b = Transpose(v)", np.inf),
        (
            "t = Cast<to = 1>(a) u = Abs(t) v = Cast<to = 10>(u)"
            " w = Cast<to = 1>(v) z = Abs(w) b = Cast<to = 10>(z)",
            np.inf,
        ),
        (f"b = If<then_branch = g {BRANCH}, else_branch = h {BRANCH}>(true)", np.inf),
    ],
)
def test_between_a_square_and_its_root(backend, between, root):
    graph = f"""(float16[2, 2] x) => (float16[2, 2] y) <bool true = {{1}}> {{
        a = Mul(x, x) {between} y = Sqrt(b)
    }}"""
    model = parsed_model(graph, functions=SAME)
    np.testing.assert_array_equal(load(model, backend).run(LARGE)["y"], np.full((2, 2), root))
    if backend == "CpuRef":
        check_against_onnxruntime(model, {"x": LARGE})


def test_an_output_is_rounded_but_its_readers_are_not():
    model = parsed_model("""(float16[2, 2] x) => (float16[2, 2] a, float16[2, 2] y, bool[2, 2] z) {
        a = Mul(x, x) y = Sqrt(a) twice = Add(a, a) z = Less(a, twice)
    }""")
    found = check_against_onnxruntime(model, {"x": LARGE}).run(LARGE)
    assert [found[name][0, 0] for name in "ayz"] == [np.inf, 300, True]


def test_a_body_keeps_float32_within_each_step():
    model = parsed_model("""(float16[2, 2] x) => (float16[2, 2] y) <int64 trips = {2}> {
        y = Loop(trips, "", x) <
            body = step (int64 i, bool c, float16[2, 2] s) => (bool d, float16[2, 2] t) {
                d = Identity(c) product = MatMul(s, x) t = Sqrt(product)
            }>
    }""")
    assert np.isfinite(check_against_onnxruntime(model, {"x": LARGE}).run(LARGE)["y"]).all()


def test_a_fused_normalisation_sums_in_float32():
    model = parsed_model("""(float16[1, 1, 2] x, float16[2] scale) => (float16[1, 1, 2] y) {
        y = com.microsoft.SkipLayerNormalization(x, x, scale)
    }""")
    found = load(model).run({"x": np.float16([[[6e4, 4e4]]]), "scale": np.float16([1, 1])})
    np.testing.assert_array_equal(found["y"], [[[1, -1]]])
