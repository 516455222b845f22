"""Each operator derives its multiplier in the precision that LiteRT's reference kernel does.

With random scales, a multiplier's last bits rarely change a result. Here the scales put it within
a rounding error of a simple fraction, so that those bits decide many ties.
"""

import numpy as np
import pytest

from armpy import Quantization
from support.tflite_builder import Data, assert_matches_litert, options, single_operator

IMAGE = (2, 8, 8, 16)
STRIDES = {"stride_h": 1, "stride_w": 1}
ALL, SIGNED, BYTES = ("uint8", "int8", "int16"), ("int8", "int16"), ("uint8", "int8")
INT32 = 2  # in the schema's list of types


class Ties:
    """Seeded operands of one type."""

    def __init__(self, dtype, seed):
        self.dtype, self.limits, self.random = dtype, np.iinfo(dtype), np.random.default_rng(seed)

    def scaling(self, scale=None, dtype=None):
        limits = np.iinfo(dtype or self.dtype)
        scale = scale or self.random.uniform(5, 13) / 2**self.limits.bits
        zero = limits.min + int(self.random.integers(60, 190)) if limits.bits == 8 else 0
        return Quantization(float(np.float32(scale)), zero)

    def near(self, *operands, times=1, dtype=None):
        """A scale of which the product of the operands' scales is nearly a simple fraction."""
        fraction = self.random.choice([1 / 2, 3 / 4, 5 / 8, 7 / 8, 5 / 6, 7 / 10])
        unit = np.prod([np.ravel(each.quantization.scale)[0] for each in operands])
        return self.scaling(unit * times / fraction, dtype)

    def data(self, shape=IMAGE, scaling=None):
        values = self.random.integers(self.limits.min, self.limits.max + 1, shape)
        return Data(values.astype(self.dtype), scaling or self.scaling())

    def small(self, shape, dtype=None):
        scaling = self.scaling(dtype=dtype)
        values = self.random.integers(-3, 4, shape) + scaling.zero_point
        return Data(values.astype(dtype or self.dtype), scaling)

    def weights(self, shape, axis=None, dtype="int8"):
        values, scale = self.random.integers(-3, 4, shape), self.scaling().scale
        if self.dtype == "uint8":
            return Data((values + 128).astype("uint8"), Quantization(scale, 128), True)
        scales = scale if axis is None else scale * self.random.choice([1, 0.75, 1.5], shape[axis])
        return Data(values.astype(dtype), Quantization(scales, 0, axis), True)

    def bias(self, x, weights, count):
        steps = np.multiply(x.quantization.scale, weights.quantization.scale)
        values = self.random.integers(-99, 99, count, "int64" if self.dtype == "int16" else "int32")
        return Data(values, Quantization(steps, 0, 0 if steps.ndim else None), True)


def each_draw(types):
    """Make a test of a function that builds a model from `Ties` and the test's other parameters."""

    def decorate(build):
        @pytest.mark.parametrize("dtype", types)
        def test(dtype, variant):
            for seed in range(10):
                assert_matches_litert(build(Ties(dtype, seed), variant))

        return test

    return decorate


@pytest.mark.parametrize(
    "variant",
    [
        (kind, per_channel)
        for kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
        for per_channel in (False, True)
    ],
    ids=str,
)
@each_draw(ALL)
def test_products(ties, variant):
    kind, per_channel = variant
    table, shape, axis = {
        "CONV_2D": (options("Conv2D", **STRIDES), (16, 1, 1, 16), 0),
        "DEPTHWISE_CONV_2D": (options("DepthwiseConv2D", **STRIDES), (1, 3, 3, 16), 3),
        "FULLY_CONNECTED": (options("FullyConnected"), (16, 16), 0),
        "TRANSPOSE_CONV": (options("TransposeConv", **STRIDES), (16, 1, 1, 16), 0),
    }[kind]
    x, weights = ties.data(), ties.weights(shape, axis if per_channel else None)
    inputs = [list(IMAGE), weights, x] if kind == "TRANSPOSE_CONV" else [x, weights]
    bias, output = ties.bias(x, weights, 16), ties.near(x, weights, times=2)
    return single_operator(kind, *inputs, bias, options=table, quantization=output)


@pytest.mark.parametrize("variant", [0, INT32])
@each_draw(["int16"])
def test_the_type_of_an_absent_bias_chooses_the_rounding(ties, variant):
    x, weights = ties.data(), ties.weights((16, 1, 1, 16), 0)
    table = options("TransposeConv", quantized_bias_type=variant, **STRIDES)
    output = ties.near(x, weights, times=4)
    return single_operator(
        "TRANSPOSE_CONV", list(IMAGE), weights, x, options=table, quantization=output
    )


@pytest.mark.parametrize("variant", [None, "bias"])
@each_draw(["int16"])
def test_dense_int16_weights(ties, variant):
    x, weights = ties.data(), ties.weights((16, 16), dtype="int16")
    bias, output = variant and ties.bias(x, weights, 16), ties.near(x, weights, times=4)
    table = options("FullyConnected")
    return single_operator("FULLY_CONNECTED", x, weights, bias, options=table, quantization=output)


@pytest.mark.parametrize("variant", [None, "bias"])
@each_draw(["int8"])
def test_svdf(ties, variant):
    x, features = ties.data((200, 4)), ties.weights((6, 4))
    state = Data(None, ties.near(x, features, dtype="int16"))
    times = ties.weights((6, 2), dtype="int16")
    bias, output = variant and ties.bias(state, times, 3), ties.near(state, times, times=8)
    table = options("SVDF", rank=2, fused_activation_function=1)
    model = single_operator("SVDF", x, features, times, bias, options=table, quantization=output)
    model.graph.operators[0].inputs.append(model.tensor((200, 12), "int16", state.quantization))
    model.graph.tensors[-1].isVariable = True
    return model


@pytest.mark.parametrize("variant", ["BatchMatMul"])
@each_draw(SIGNED)
def test_batch_matmul(ties, variant):
    x, y = ties.data(), ties.small((16, 16))
    output = ties.near(x, y, times=2)
    return single_operator("BATCH_MATMUL", x, y, options=options(variant), quantization=output)


@pytest.mark.parametrize("variant", ["ADD", "SUB"])
@each_draw(ALL)
def test_sums(ties, variant):
    x = ties.data()
    y = ties.data(scaling=ties.near(x))
    return single_operator(variant, x, y, quantization=ties.near(x))


@pytest.mark.parametrize("variant", ["MUL", "PRELU"])
@each_draw(ALL)
def test_elementwise_products(ties, variant):
    x = ties.data()
    y = ties.small((16,), "int8" if (variant, ties.dtype) == ("PRELU", "int16") else None)
    return single_operator(variant, x, y, quantization=ties.near(x, y))


@pytest.mark.parametrize("variant", [IMAGE, (16,)], ids=str)
@each_draw(ALL)
def test_quotients(ties, variant):
    x, y = ties.data(), ties.small(variant)
    for each, least in (x, 8), (y, 1):  # LiteRT mishandles the smallest quotients
        zero = each.quantization.zero_point
        each.values[abs(each.values.astype(int) - zero) < least] = zero + least
    output = ties.near(x, times=1 / y.quantization.scale)
    return single_operator("DIV", x, y, quantization=output)


@pytest.mark.parametrize("variant", ["MEAN", "SUM"])
@each_draw(ALL)
def test_reductions(ties, variant):
    x = ties.data((1000, 2))
    return single_operator(variant, x, [1], options=options("Reducer"), quantization=ties.near(x))


@pytest.mark.parametrize("variant", ["QUANTIZE", "RELU", "RELU6", "LEAKY_RELU"])
@each_draw(ALL)
def test_rectifiers(ties, variant):
    x, table = ties.data(), options("LeakyRelu", alpha=0.2) if variant == "LEAKY_RELU" else None
    return single_operator(variant, x, options=table, quantization=ties.near(x))


@pytest.mark.parametrize("variant", ["from", "to"])
@each_draw(["int16"])
def test_requantising_int32(ties, variant):
    x, target = ties.data(), "int32" if variant == "to" else "int16"
    x = x if variant == "to" else Data(x.values.astype("int32") * 3, x.quantization)
    return single_operator("QUANTIZE", x, dtype=target, quantization=ties.near(x, times=2))


@pytest.mark.parametrize("variant", ["ABS", "SQRT", "RSQRT", "HARD_SWISH", "ELU"])
@each_draw(["int8"])
def test_curves(ties, variant):
    x = ties.data()
    if "SQRT" in variant:
        x = Data(np.maximum(x.values, x.quantization.zero_point), x.quantization)
    return single_operator(
        variant, x, quantization=ties.near(x, times=2 if variant == "ABS" else 1)
    )


@pytest.mark.parametrize("variant", ["SOFTMAX", "wide SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"])
@each_draw(BYTES)
def test_rows(ties, variant):
    x = ties.data((2000, 5), ties.scaling(10 ** ties.random.uniform(-2.5, 0)))
    dtype, output = {
        "SOFTMAX": (ties.dtype, Quantization(2**-8, ties.limits.min)),
        "wide SOFTMAX": ("int16", Quantization(2**-16, -(2**15))),
        "LOG_SOFTMAX": (ties.dtype, Quantization(2**-4, ties.limits.max)),
        "L2_NORMALIZATION": (ties.dtype, Quantization(2**-7, ties.limits.min + 128)),
    }[variant]
    kind = variant.split()[-1]
    table = options("Softmax", beta=1.3) if kind == "SOFTMAX" else None
    return single_operator(kind, x, options=table, dtype=dtype, quantization=output)
