"""One plan serves an ONNX model at every size, and at every value of a computed argument."""

import numpy as np
import pytest

import armpy
from armpy.formats.model import Request
from armpy.formats.onnx.model import OnnxModel
from support.onnx_models import check_against_onnxruntime, load, parsed_model
from support.request_series import arrays, assert_one_plan, layer_kinds, reading_count

END = 2**63 - 1
ROWS = [[(2, 5)], [(1, 1)], [(7, 3)]]
IMAGES = [[(1, 2, 8, 9)], [(2, 2, 5, 4)], [(1, 2, 3, 12)]]


def graph(inputs, body, output="float[] y", opset=18, **constants):
    """A model in ONNX's text format. A constant is one int64 or a list, or float32 likewise."""
    stored = []
    for name, value in constants.items():
        array = np.asarray(value)
        kind = ("float" if array.dtype.kind == "f" else "int64") + f"[{array.size}]" * array.ndim
        stored.append(f"{kind} {name} = {{{', '.join(map(str, array.ravel().tolist()))}}}")
    lines = "\n".join(body.split(";"))
    return parsed_model(f"({inputs}) => ({output}) <{', '.join(stored)}> {{{lines}}}", opset)


def feeds(model, requests):
    names = [each.name for each in model.graph.input]
    return [dict(zip(names, arrays(request), strict=True)) for request in requests]


def imported(model, shapes):
    return OnnxModel(model.SerializeToString(), None).trace(Request(shapes))


def series(name, model, requests, readings=0):
    return pytest.param(model, requests, readings, id=name)


def on_rows(name, body, requests=ROWS, readings=0, **keywords):
    return series(name, graph("float[n, m] x", body, **keywords), requests, readings)


def on_images(name, body, requests=IMAGES, readings=0, **keywords):
    return series(name, graph("float[n, 2, h, w] x", body, **keywords), requests, readings)


FROM_SIZES = [
    on_rows("shape as data", "y = Shape(x)", output="int64[] y"),
    on_rows("size as data", "s = Size(x); f = Cast<to=1>(s); y = Div(x, f)"),
    on_rows(
        "reshape",
        "s = Shape(x); m = Gather(s, second); t = Concat<axis=0>(m, rest); y = Reshape(x, t)",
        second=[1],
        rest=[-1, 1],
    ),
    on_rows("reshape copies", "y = Reshape(x, t)", t=[0, 1, -1]),
    on_rows(
        "expand as PyTorch writes it",
        "s = Shape(x); e = Equal(s, minus); t = Where(e, one, s); y = Expand(c, t)",
        minus=-1,
        one=1,
        c=[2.5],
    ),
    on_rows("constant of shape", "s = Shape(x); t = Mul(s, s); y = ConstantOfShape(t)"),
    on_rows(
        "tile",
        "s = Shape(x); t = Slice(s, minus, low, zero, minus); y = Tile(x, t)",
        minus=[-1],
        low=[-END],
        zero=[0],
    ),
    on_rows(
        "last column",
        "s = Shape(x); m = Gather(s, one); i = Sub(m, one); y = Gather<axis=1>(x, i)",
        one=1,
    ),
    on_rows("slice is clamped", "y = Slice(x, starts, ends)", starts=[-3, 0], ends=[END, 4]),
    on_rows(
        "pad or crop",
        "s = Shape(x); d = Sub(three, s); p = Concat<axis=0>(d, zeros); y = Pad(x, p)",
        three=3,
        zeros=[0, 0],
    ),
    on_rows(
        "float range",
        "s = Size(x); f = Cast<to=1>(s); y = Range(start, f, step)",
        start=0.5,
        step=0.25,
    ),
    on_rows(
        "half, in floats",
        "s = Shape(x); f = Cast<to=1>(s); h = Mul(f, half); c = Ceil(h); e = Cast<to=7>(c);"
        "y = Slice(x, zeros, e)",
        half=0.5,
        zeros=[0, 0],
    ),
    on_rows(
        "a root is read back",
        "s = Shape(x); f = Cast<to=1>(s); r = Sqrt(f); e = Cast<to=7>(r); y = Slice(x, zeros, e)",
        readings=1,
        zeros=[0, 0],
    ),
    on_rows("squeeze", "u = Unsqueeze(x, axes); y = Squeeze(u, axes)", axes=[1]),
    on_rows("split", "y, z = Split<axis=1, num_outputs=2>(x)", [[(2, 5)], [(1, 2)], [(7, 4)]]),
    on_rows("trilu", "y = Trilu(x, k)", k=1),
    on_rows("eye", "y = EyeLike<k=1>(x)"),
    on_rows("hardmax", "y = Hardmax(x)"),
    on_rows("einsum", 'y = Einsum<equation="ij,kj->ik">(x, x)'),
    on_rows("diagonal", 'p = Einsum<equation="ij,kj->ik">(x, x); y = Einsum<equation="ii->i">(p)'),
    on_images(
        "same pool", 'y = MaxPool<kernel_shape=[3,2], strides=[2,2], auto_pad="SAME_LOWER">(x)'
    ),
    on_images(
        "pool indices",
        "z, y = MaxPool<kernel_shape=[2,3], pads=[1,0,0,1], storage_order=1>(x)",
        output="int64[] y",
    ),
    on_images(
        "transposed convolution",
        'k = Reshape(v, t); y = ConvTranspose<strides=[2,3], auto_pad="SAME_UPPER">(x, k)',
        v=np.arange(24.0),
        t=[2, 1, 3, 4],
    ),
    on_images(
        "deformable convolution",
        "k = Reshape(v, t); y = DeformConv<pads=[0,0,0,0]>(x, k, x)",
        v=[1.0, -2.0],
        t=[1, 2, 1, 1],
        opset=22,
    ),
    *(
        on_images(
            f"grid sample {options}",
            f"g = Transpose<perm=[0,2,3,1]>(x); y = GridSample<{options}>(x, g)",
            [*IMAGES, [(1, 2, 1, 2)]],
            opset=20,
        )
        for options in ('mode="cubic"', 'padding_mode="reflection", align_corners=1')
    ),
    on_images("attention", "y = Attention<is_causal=1>(x, x, x)", opset=23),
    on_images("double", "y = Resize(x, , s)", s=[1.0, 1, 2, 1.5]),
    on_images("third", 'y = Resize<mode="linear">(x, , s)', s=[1.0, 1, 1 / 3, 0.5]),
    on_images("fixed size", 'y = Resize<mode="linear", axes=[2,3]>(x, , , t)', t=[5, 7]),
    on_images(
        "within a box",
        'y = Resize<mode="linear", axes=[2,3], keep_aspect_ratio_policy="not_larger">(x, , , t)',
        readings=1,
        t=[7, 7],
    ),
]


def with_argument(name, argument, body, values, x=(4, 6), **keywords):
    model = graph(f"float{list(x)} x, {argument}", body, **keywords)
    return series(name, model, [[x, *each] for each in values], argument.count("int64"))


FROM_DATA = [
    with_argument(
        "slice",
        "int64[2] s, int64[2] e",
        "y = Slice(x, s, e)",
        [([0, 1], [2, END]), ([-3, -END], [-1, 2]), ([1, 5], [9, 6])],
    ),
    with_argument(
        "slice's step",
        "int64[1] t",
        "y = Slice(x, s, e, a, t)",
        [([1],), ([2],), ([7],)],
        s=[1],
        e=[END],
        a=[1],
    ),
    with_argument(
        "reshape",
        "int64[3] t",
        "y = Reshape(x, t)",
        [([2, 3, 4],), ([0, -1, 2],), ([-1, 0, 1],), ([1, 24, 1],)],
    ),
    with_argument(
        "expand",
        "int64[3] t",
        "y = Expand(x, t)",
        [([1, 1, 1],), ([2, 4, 3],), ([3, 1, 5],)],
        x=(4, 1),
    ),
    with_argument(
        "affine grid",
        "int64[4] t",
        "y = AffineGrid(x, t)",
        [([2, 1, 3, 4],), ([2, 5, 6, 2],)],
        x=(2, 2, 3),
        opset=20,
    ),
    with_argument("tile", "int64[2] t", "y = Tile(x, t)", [([1, 1],), ([2, 3],), ([1, 4],)]),
    with_argument(
        "pad",
        "int64[4] p, float v",
        "y = Pad(x, p, v)",
        [([0, 0, 0, 0], 1.0), ([1, -2, 0, 3], 2.0), ([-1, 2, -2, -1], 3.0)],
    ),
    with_argument(
        "reflect", "int64[4] p", 'y = Pad<mode="reflect">(x, p)', [([0, 0, 0, 0],), ([1, 2, 0, 3],)]
    ),
    with_argument(
        "constant of shape", "int64[2] t", "y = ConstantOfShape(t)", [([1, 1],), ([2, 3],)]
    ),
    with_argument("split", "int64[2] t", "z, y = Split<axis=1>(x, t)", [([1, 5],), ([4, 2],)]),
    with_argument("top k", "int64[1] k", "y, z = TopK(x, k)", [([1],), ([6],), ([3],)]),
    with_argument(
        "one hot", "int64 d", "y = OneHot(i, d, v)", [(1,), (5,)], i=[0, -1, 3], v=[1.0, 2]
    ),
    with_argument(
        "range",
        "int64 a, int64 b, int64 c",
        "y = Range(a, b, c)",
        [(0, 1, 1), (3, 20, 4), (5, -7, -3)],
        output="int64[] y",
    ),
    with_argument(
        "resize to sizes",
        "int64[2] t",
        'y = Resize<mode="cubic", axes=[2,3]>(x, , , t)',
        [([4, 6],), ([7, 3],), ([1, 13],)],
        x=(1, 2, 4, 6),
    ),
    with_argument(
        "col2im",
        "int64[2] t",
        "y = Col2Im(x, t, b)",
        [([3, 4],), ([4, 3],), ([2, 7],)],
        x=(1, 4, 6),
        b=[2, 2],
    ),
    series(
        "float range",
        graph("float a, float b, float c", "y = Range(a, b, c)"),
        [(0.1, 0.6, 0.1), (3.0, -2.0, -1.5), (0.0, 1.0, 1.0)],
        1,
    ),
    series(
        "resize by scales",
        graph("float[1, 2, 4, 6] x, float[2] s", "y = Resize<axes=[2,3]>(x, , s)"),
        [[(1, 2, 4, 6), s] for s in ([2.0, 1.5], [1.2, 1.1], [0.6, 3.3], [1.0, 1.0])],
        1,
    ),
    series(
        "only data",
        graph("float[4, 6] x, int64 k, float low", "t = Trilu(x, k); y = Clip(t, low)"),
        [[(4, 6), 1, 0.0], [(4, 6), -2, -0.5]],
    ),
    series(
        "window at the peak",
        graph(
            "float[n] x",
            "s = ArgMax(x); e = Add(s, five); y = Slice(x, s, e)",
            five=5,
        ),
        [[(20,)], [(3,)], [(9,)]],
        1,
    ),
]


@pytest.mark.parametrize(("model", "requests", "readings"), [*FROM_SIZES, *FROM_DATA])
def test_one_plan_serves_a_series(model, requests, readings):
    session = check_against_onnxruntime(model, *feeds(model, requests))
    assert_one_plan(session)
    assert reading_count(session) == readings


@pytest.mark.slow
@pytest.mark.parametrize(("model", "requests", "readings"), [*FROM_SIZES, *FROM_DATA])
def test_one_plan_serves_a_series_on_the_device(model, requests, readings, opencl):
    session = check_against_onnxruntime(model, *feeds(model, requests), backend=opencl)
    assert_one_plan(session)


@pytest.mark.parametrize(("model", "requests", "readings"), FROM_DATA)
def test_a_model_imports_without_any_values(model, requests, readings):
    shapes = {name: each.shape for name, each in feeds(model, requests)[0].items()}
    network = imported(model, shapes)
    assert len(network.sizes.readings) == readings


def test_shape_arithmetic_leaves_no_layers():
    body = "s = Shape(x); p = ReduceProd(s); d = Add(p, p); h = Div(d, two); y = Reshape(x, h)"
    model = graph("float[n, m] x", body, two=2)
    session = check_against_onnxruntime(model, *feeds(model, ROWS))
    assert_one_plan(session)
    assert layer_kinds(session) <= {"Reshape"}


@pytest.mark.parametrize(
    ("columns", "is_slice"),
    [
        ("c = Identity(minus)", True),
        ("c = Sub(m, one)", True),
        ("c = Identity(pair)", True),
        ("all = Range(zero, m, one); c = Slice(all, second, minus)", True),
        ("all = Range(zero, m, one); c = Slice(all, second, minus, first, two)", False),
        ("c = Identity(apart)", False),
    ],
)
def test_assignment_to_a_slice_needs_no_scatter(columns, is_slice):
    body = f"""s = Shape(x); n = Gather(s, zero); m = Gather(s, one); {columns};
        r = Range(zero, n, one); rows = Reshape(r, column); both = Add(rows, c); t = Shape(both);
        a = Expand(rows, t); b = Expand(c, t); i = Unsqueeze(a, minus); j = Unsqueeze(b, minus);
        ij = Concat<axis=-1>(i, j); u = Cast<to=1>(both); y = ScatterND(x, ij, u)"""
    numbers = {"zero": 0, "one": 1, "first": [0], "second": [1], "two": [2], "minus": [-1]}
    model = graph("float[n, 6] x", body, **numbers, column=[-1, 1], pair=[2, 3], apart=[1, 4])
    session = check_against_onnxruntime(model, *feeds(model, [[(3, 6)], [(1, 6)]]))
    kinds = {layer.descriptor.kind for layer in imported(model, {"x": (3, 6)}).copy().layers}
    assert ("ScatterNd" not in kinds) == is_slice
    assert_one_plan(session)


@pytest.mark.parametrize(
    ("argument", "body", "values"),
    [
        ("int64[2] a", "y = Slice(x, a, four)", [[1, 1], [4, 0], [0, 9], [0, 0]]),
        ("int64[2] a", "y = Tile(x, a)", [[1, 1], [0, 2], [2, 1]]),
        ("int64[2] a", "y = ConstantOfShape(a)", [[0, 0], [2, 0], [2, 1]]),
        ("int64[1] a", "y, z = TopK(x, a)", [[2], [0]]),
        ("float a", "y = Range(one, a, one)", [3.0, 1.0, -4.0, 2.5]),
    ],
)
def test_results_may_have_no_elements(argument, body, values):
    model = graph(f"float[4, 6] x, {argument}", body, four=[4, 4], one=1.0)
    check_against_onnxruntime(model, *feeds(model, [[(4, 6), each] for each in values]))


@pytest.mark.parametrize(
    ("argument", "body", "good", "bad", "words"),
    [
        ("int64[2] a", "y = ConstantOfShape(a)", [1, 2], [3, -2], r"\[3, -2\] has a negative"),
        ("int64[2] a", "y = ConstantOfShape(a)", [1, 2], [2**40, 2], "above the limit"),
        ("int64[3] a", "y = Expand(x, a)", [2, 1, 1], [2**30, 1, 1], "above the limit"),
        ("int64[2] a", "y = Expand(x, a)", [4, 1], [3, 6], r"\(3, 6\) do not broadcast"),
        ("int64[2] a", "y = Tile(x, a)", [1, 2], [2**20, 2**20], "above the limit"),
        ("int64[2] a", "y = Tile(x, a)", [1, 2], [-1, 1], r"\[-1, 1\] is negative"),
        ("int64[4] a", "y = Pad(x, a)", [1, 1, 1, 1], [0, 2**40, 0, 0], "above the limit"),
        ("int64[4] a", "y = Pad(x, a)", [1, 1, 1, 1], [-3, 0, -3, 0], "crop more"),
        ("int64[2] a", "y = Reshape(x, a)", [3, 8], [5, 5], r"reshaped to \[5, 5\]"),
        ("int64[2] a", "y = Reshape(x, a)", [3, 8], [-1, -1], "one -1"),
        ("float a", "y = Range(one, a, one)", 3.0, 1e12, "above the limit"),
        ("float a", "y = Range(one, a, one)", 3.0, np.nan, "never reach"),
        ("float[2] a", "y = Resize(x, , a)", [2.0, 2.0], [-1.0, 1.0], "not finite and above 0"),
        ("float[2] a", "y = Resize(x, , a)", [2.0, 2.0], [1e30, 1.0], "above the limit"),
    ],
)
def test_a_size_from_data_is_checked(argument, body, good, bad, words):
    model = graph(f"float[4, 6] x, {argument}", body, one=1.0)
    session = load(model)
    first, second = feeds(model, [[(4, 6), good], [(4, 6), bad]])
    expected = session.run(first)["y"]
    with pytest.raises(armpy.ArmpyError, match=words):
        session.run(second)
    np.testing.assert_array_equal(session.run(first)["y"], expected)


def test_a_convolution_may_have_a_free_number_of_filters(backend):
    model = graph("float[1, 2, h, w] x, float[n, 2, 3, 3] k", "y = Conv(x, k)")
    requests = [[(1, 2, 5, 6), (3, 2, 3, 3)], [(1, 2, 4, 3), (21, 2, 3, 3)]]
    check_against_onnxruntime(model, *feeds(model, requests), backend=backend)


def test_a_step_may_reach_far_beyond_its_axis(backend):
    model = graph("float[4, 6] x, int64[1] t", "y = Slice(x, s, e, a, t)", s=[1], e=[4], a=[0])
    session, x = load(model, backend), np.arange(24, dtype=np.float32).reshape(4, 6)
    for step in (2, 2**31, END):
        found = session.run({"x": x, "t": np.int64([step])})["y"]
        np.testing.assert_array_equal(found, x[1::step], strict=True)
