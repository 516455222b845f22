"""Quantised operators give the bits of LiteRT's reference kernels."""

import numpy as np
import pytest

import armpy
from armpy import Quantization
from support.tflite_builder import (
    Data,
    ModelBuilder,
    assert_matches_litert,
    options,
    run_litert,
    single_operator,
)

TYPES = ("uint8", "int8", "int16")
IMAGE = (2, 13, 12, 16)
WINDOW = {"stride_h": 1, "stride_w": 2}


class Draws:
    """Seeded operands of one type."""

    def __init__(self, dtype, seed):
        self.dtype, self.random = dtype, np.random.default_rng(seed)
        self.limits = np.iinfo(dtype)

    def scaling(self, span=8):
        """A quantisation that covers about `span`."""
        scale = span * self.random.uniform(0.6, 1.6) / 2**self.limits.bits
        zero = self.limits.min + self.random.integers(60, 190)
        return Quantization(scale, 0 if self.dtype == "int16" else int(zero))

    def data(self, shape=IMAGE, span=8):
        values = self.random.integers(self.limits.min, self.limits.max + 1, shape)
        return Data(values.astype(self.dtype), self.scaling(span))

    def weights(self, x, shape, axis, per_channel, bias_type):
        """Weights and their bias."""
        if self.dtype == "uint8":
            values, scaling = self.data(shape).values, self.scaling(1)
        else:
            values = self.random.integers(-127, 128, shape).astype(np.int8)
            scales = self.random.uniform(0.001, 0.006, shape[axis])
            scaling = Quantization(scales, 0, axis) if per_channel else Quantization(scales[0])
        steps = np.multiply(scaling.scale, x.quantization.scale)
        bias = (self.random.normal(size=shape[axis]) / steps).astype(bias_type)
        labels = Quantization(steps, 0, 0 if steps.ndim else None)
        return Data(values, scaling, True), Data(bias, labels, True)

    def check(self, kind, *inputs, span=None, steps=0, backend="CpuRef", **details):
        if span:
            details["quantization"] = self.scaling(span)
        assert_matches_litert(single_operator(kind, *inputs, **details), backend, steps)


@pytest.fixture(params=[(dtype, seed) for dtype in TYPES for seed in range(3)], ids=str)
def draws(request):
    return Draws(*request.param)


@pytest.mark.parametrize("bias_type", ["int32", "int64", None])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("kind", "table", "shape", "axis"),
    [
        ("CONV_2D", options("Conv2D", **WINDOW), (24, 3, 3, 16), 0),
        (
            "DEPTHWISE_CONV_2D",
            options("DepthwiseConv2D", depth_multiplier=2, **WINDOW),
            (1, 3, 3, 32),
            3,
        ),
        ("FULLY_CONNECTED", options("FullyConnected", fused_activation_function=1), (90, 16), 0),
    ],
    ids=["convolution", "depthwise", "dense"],
)
def test_products(draws, kind, table, shape, axis, per_channel, bias_type):
    x = draws.data()
    if draws.dtype != "int16" or kind == "DEPTHWISE_CONV_2D":
        bias_type = bias_type and ("int64" if draws.dtype == "int16" else "int32")
    if kind != "FULLY_CONNECTED":
        bias_type = bias_type or ("int64" if draws.dtype == "int16" else "int32")
    weights, bias = draws.weights(x, shape, axis, per_channel, bias_type or "int32")
    draws.check(kind, x, weights, bias if bias_type else None, options=table, span=30)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_batch_matmul(dtype):
    draws = Draws(dtype, 0)
    x, y = draws.data((3, 70, 16)), draws.data((3, 90, 16))
    draws.check("BATCH_MATMUL", x, y, options=options("BatchMatMul", adj_y=True), span=150)


@pytest.mark.parametrize("shape", [IMAGE, (16,)])
@pytest.mark.parametrize("kind", ["Add", "Sub", "Mul"])
def test_arithmetic(draws, kind, shape):
    table = options(kind, fused_activation_function=3)
    draws.check(kind.upper(), draws.data(), draws.data(shape, 3), options=table, span=12)


@pytest.mark.parametrize("kind", ["Add", "Sub"])
@pytest.mark.parametrize("shifting", [False, True])
def test_sums_of_int16_with_scales_that_are_powers_of_two(kind, shifting):
    draws = Draws("int16", 0)
    x, y = (Data(draws.data().values, Quantization(2.0**power)) for power in (-10, -12))
    draws.check(kind.upper(), x, y, options=options(kind, pot_scale_int16=shifting))


@pytest.mark.parametrize("seed", range(3))
def test_squared_difference(seed):
    draws = Draws("int8", seed)
    draws.check("SQUARED_DIFFERENCE", draws.data(), draws.data(), span=80)


@pytest.mark.parametrize("kind", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pooling(draws, kind):
    table = options("Pool2D", filter_height=2, filter_width=3, **WINDOW)
    draws.check(kind, draws.data(), options=table)


@pytest.mark.parametrize("span", [None, 3])
@pytest.mark.parametrize(
    ("axes", "keep"), [([1, 2], True), ([1, 2], False), ([3], True), ([0], False)]
)
@pytest.mark.parametrize("kind", ["MEAN", "SUM"])
def test_reductions(draws, kind, axes, keep, span):
    span = span and span * (30 if kind == "SUM" else 1)
    x = draws.data((6, 3, 2, 160))
    draws.check(kind, x, axes, options=options("Reducer", keep_dims=keep), span=span)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("axes", [[], [0], [-1], [2, 0], [0, 1, 2]], ids=str)
def test_a_product_rounds_after_each_factor(dtype, axes):
    for seed, span in enumerate((2, 8, 50)):
        draws = Draws(dtype, seed)
        x = draws.data((3, 2, 2, 100, 4), span=4)
        draws.check("REDUCE_PROD", x, axes, options=options("Reducer"), span=span)


def test_a_product_keeps_the_order_of_its_factors_behind_a_transpose():
    draws = Draws("int8", 0)
    model = single_operator("TRANSPOSE", draws.data((2, 300, 3), span=4), [2, 1, 0])
    inputs = [*model.graph.outputs, model.constant(np.int32([0, 2]))]
    model.graph.outputs = [model.tensor((300,), "int8", draws.scaling(2))]
    model.operator("REDUCE_PROD", inputs, model.graph.outputs, options("Reducer"))
    assert_matches_litert(model)


def test_a_product_has_the_same_bits_on_a_device(opencl):
    draws = Draws("int16", 0)
    x = draws.data((5, 300), span=4)
    draws.check("REDUCE_PROD", x, [0], options=options("Reducer"), span=8, backend=opencl)


@pytest.mark.parametrize("seed", range(3))
def test_concatenation(seed):
    draws = Draws("uint8", seed)
    table = options("Concatenation", axis=3)
    draws.check("CONCATENATION", draws.data(), draws.data(), options=table, span=8)


@pytest.mark.parametrize(
    ("source", "target"),
    [("uint8", "int8"), ("int8", "uint8"), ("int8", "int8"), ("int8", "int16"), ("int16", "int8")],
)
def test_requantisation(source, target):
    for seed in range(3):
        Draws(target, seed + 9).check("QUANTIZE", Draws(source, seed).data(), dtype=target, span=8)


@pytest.mark.parametrize("kind", ["RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU"])
def test_rectifiers(draws, kind):
    if (draws.dtype, kind) == ("int16", "RELU_N1_TO_1"):
        pytest.skip("LiteRT has no such kernel")
    table = options("LeakyRelu", alpha=0.2) if kind == "LEAKY_RELU" else None
    draws.check(kind, draws.data(span=16), options=table, span=14)


@pytest.mark.parametrize("dtype", TYPES)
def test_prelu(dtype):
    draws, slopes = Draws(dtype, 0), Draws("uint8" if dtype == "uint8" else "int8", 1)
    draws.check("PRELU", draws.data(), slopes.data((16,), 2), span=8)


def real(data):
    return (data.values.astype(float) - data.quantization.zero_point) * data.quantization.scale


def ours(builder):
    [result] = armpy.load(builder.finish(), backends=["CpuRef"]).run(builder.feeds).values()
    return result


def test_int16_slopes_give_the_real_result():
    draws = Draws("int16", 0)
    x, slopes = draws.data(), draws.data((16,), 1)
    expected = np.where(real(x) < 0, real(slopes), 1) * x.values
    np.testing.assert_allclose(ours(single_operator("PRELU", x, slopes)), expected, atol=0.51)


@pytest.mark.parametrize(
    "kind", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
)
def test_comparisons(draws, kind):
    x, y = draws.data(span=1), draws.data(span=0.7)
    if draws.dtype == "int16" and kind not in ("EQUAL", "NOT_EQUAL"):
        expected = getattr(np, kind.lower())(real(x), real(y))
        np.testing.assert_equal(ours(single_operator(kind, x, y, dtype="bool")), expected)
        y = Data(y.values, x.quantization)  # LiteRT ignores the scales
    draws.check(kind, x, y, dtype="bool")


@pytest.mark.parametrize("scale", [0.01, 0.1, 1, 5])
def test_every_quotient_is_exact_unless_litert_overshifts(scale):
    values = np.arange(-128, 128, dtype=np.int8)
    left, right = np.meshgrid(values, values[values != 5])
    x, y = Data(left, Quantization(0.03, -7)), Data(right, Quantization(0.04, 5))
    builder = single_operator("DIV", x, y, quantization=Quantization(scale, 3))
    [theirs] = run_litert(builder.finish(), builder.feeds, "BUILTIN_REF").values()
    expected = np.where(abs(real(x) / real(y)) < scale / 2, 3, theirs)
    np.testing.assert_array_equal(ours(builder), expected)


def test_a_divisor_of_zero_saturates():
    x, y = (Data(np.int8(values), Quantization(0.1)) for values in ([-3, 0, 3], [0, 0, 0]))
    np.testing.assert_array_equal(ours(single_operator("DIV", x, y)), [-128, 0, 127])


def test_int16_quotients(backend):
    draws = Draws("int16", 0)
    # With two bits unlike, no value is near zero.
    x, y = (Data(draws.data().values & ~0x200 | 0x400, draws.scaling()) for _ in range(2))
    draws.check("DIV", x, y, span=30, backend=backend)


@pytest.mark.parametrize(
    ("kind", "scaling", "table"),
    [
        ("LOGISTIC", Quantization(1 / 256, -128), None),
        ("TANH", Quantization(1 / 128), None),
        ("HARD_SWISH", Quantization(0.02, -100), None),
        ("EXP", Quantization(0.1, -128), None),
        ("SOFTMAX", Quantization(1 / 256, -128), options("Softmax", beta=1.5)),
        ("LOG_SOFTMAX", Quantization(1 / 16, 127), None),
        ("L2_NORMALIZATION", Quantization(1 / 128), None),
    ],
)
def test_curves(kind, scaling, table, backend):
    builder = single_operator(kind, Draws("int8", 0).data(), options=table, quantization=scaling)
    assert_matches_litert(builder, backend)


@pytest.mark.parametrize("span", [1, 8, 30])
@pytest.mark.parametrize(
    ("kind", "scale", "table"),
    [
        ("LOGISTIC", 2**-15, None),
        ("TANH", 2**-15, None),
        ("EXP", 0.002, None),
        ("GELU", 0.0003, options("Gelu")),
        ("SOFTMAX", 2**-15, options("Softmax", beta=1.5)),
    ],
)
def test_int16_curves(kind, scale, table, span):
    draws = Draws("int16", 0)
    steps = int(kind in ("EXP", "GELU"))  # their tables depend on the C library
    draws.check(
        kind, draws.data(span=span), options=table, quantization=Quantization(scale), steps=steps
    )


@pytest.mark.parametrize("kind", ["LOG", "RSQRT"])
def test_int16_curves_with_a_pole(kind):
    draws = Draws("int16", 0)
    x = Data(np.arange(1, 2**15, dtype=np.int16), draws.scaling())
    draws.check(kind, x, span=16, steps=1)


def test_extremes_compare_stored_values(draws):
    draws.check("MAXIMUM", draws.data(), draws.data())


def test_dense_uint8_scales_are_multiplied_in_float64():
    draws = Draws("uint8", 0)
    x = draws.data((20_000, 16))
    operands = draws.weights(x, (64, 16), 0, False, "int32")
    draws.check("FULLY_CONNECTED", x, *operands, options=options("FullyConnected"), span=12)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_residual_block(dtype, backend):
    draws, builder = Draws(dtype, 0), ModelBuilder()
    x = draws.data()
    constants = draws.weights(x, (16, 3, 3, 16), 0, True, "int64" if dtype == "int16" else "int32")
    image = builder.input(x.values, x.quantization)
    inner, result = (builder.tensor((), dtype, draws.scaling(30)) for _ in range(2))
    operands = [builder.constant(each.values, each.quantization) for each in constants]
    table = options("Conv2D", stride_h=1, stride_w=1, fused_activation_function=1)
    builder.operator("CONV_2D", [image, *operands], [inner], table)
    builder.operator("ADD", [image, inner], [result], options("Add", fused_activation_function=3))
    builder.graph.outputs = [result]
    assert_matches_litert(builder, backend)
