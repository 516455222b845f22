"""The shortened rescaling gives the bits of TFLite's two roundings, above all at their ties."""

import numpy as np
import pytest

import armpy
from armpy.expressions import call, evaluate
from armpy.layers.quantized.fixed_point import rounding_shift
from armpy_opencl.schedule.cpu.requantization import shorten_requantization

CHANNELS = 48


def rescaled_naively(x, multiplier, places):
    """Ties go up in the product, and away from zero in the shift."""
    high = (x.astype(np.int64) * multiplier + 2**30) // 2**31
    magnitude = (abs(high) + 2 ** (places - 1)) // 2**places
    return np.where(high < 0, -magnitude, magnitude)


def case(most_places, largest_sum, largest_bias):
    """Constants for each channel, and sums on both sides of every step of the result."""
    generator = np.random.default_rng(most_places)
    multiplier = generator.integers(2**30, 2**31, CHANNELS)
    multiplier[:6] = 0, 1, 2**30, 2**30, 2**31 - 1, 3 << 29
    places = np.resize(np.arange(most_places, 0, -1), CHANNELS)
    bias = generator.integers(-largest_bias, largest_bias, CHANNELS)
    bias[-2:] = -largest_bias, largest_bias
    halves = np.arange(-260.5, 260).reshape(-1, 1) * 2.0 ** (31 + places)
    ties = np.clip(halves / np.maximum(multiplier, 1), -(2**32), 2**32).astype(np.int64) - bias
    ends = np.broadcast_to([[-largest_sum], [largest_sum]], (2, CHANNELS))
    sums = np.concatenate([ends, *(ties + nudge for nudge in range(-3, 4))])
    return np.clip(sums, -largest_sum, largest_sum).astype(np.int32), bias, multiplier, places


def shortened_network(sums, bias, multiplier, places, zero, low, high, dtype):
    def requantize(x, bias, multiplier, right):
        x = np.clip(x, int(sums.min()), int(sums.max())) + bias
        steps = rounding_shift(call("multiply_high", x, multiplier), right)
        limits = armpy.DataType(dtype).limits
        stored = (np.clip(steps, limits[0] - zero, limits[1] - zero) + zero).cast(dtype)
        return np.clip(stored, low, high)

    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo(sums.shape, "int32"))
    network.add_output("y", x.map(requantize, *np.int32([bias, multiplier, places - 1])))
    shorten_requantization(network)
    return network


def operations(network):
    return [step.operation for step in network.layers[-1].descriptor.expression.steps]


def check(backend, sizes, output):
    sums, bias, multiplier, places = case(*sizes)
    zero, low, high, _ = output
    network = shortened_network(sums, bias, multiplier, places, *output)
    biased = sums + bias.astype(np.int32)  # this wraps, as the layer's sum does
    expected = np.clip(rescaled_naively(biased, multiplier, places) + zero, low, high)
    np.testing.assert_array_equal(armpy.load(network, [backend]).run(sums)["y"], expected)
    return operations(network)


# The most places, and the largest sum and bias
USUAL = (20, 2**29, 2**28)
SIZES = [
    USUAL,
    (31, 2**29, 2**28),
    (22, 2**30 - 2, 1),
    (23, 2**30, 2**20),
    (31, 2**31 - 1, 2**31 - 1),
]
# The zero point, the least and the greatest result, and the type
RELU, LINEAR = (0, 0, 255, "uint8"), (-5, -128, 127, "int8")
OUTPUTS = [RELU, LINEAR, (-128, -128, 127, "int8"), (9, 8, 90, "int8"), (9, 9, 9, "uint8")]
OUTPUTS += [(255, 0, 255, "uint8"), (0, -32768, 32767, "int16")]


@pytest.mark.parametrize("output", OUTPUTS, ids=str)
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_the_bits_stay(sizes, output):
    check("CpuRef", sizes, output)


@pytest.mark.parametrize(
    "target",
    ["avx512", *(pytest.param(x, marks=pytest.mark.long) for x in ("avx2", "portable128"))],
)
@pytest.mark.parametrize("output", [RELU, LINEAR], ids=str)
def test_kernels_give_the_same_bits(opencl, target, output):
    try:
        backend = armpy.get_backend(opencl, {"schedule": "cpu", "target": target})
    except armpy.BackendError as error:
        pytest.skip(str(error))
    assert "multiply_add_high" in check(backend, USUAL, output)


def test_a_relu_layer_needs_only_a_multiply_add_and_a_shift():
    steps = operations(shortened_network(*case(*USUAL), -128, -128, 127, "int8"))
    work = [name for name in steps if name not in ("input", "constant", "max", "min", "cast")]
    assert work == ["multiply_add_high", "shift_right"]


@pytest.mark.parametrize("operation", ["add", "sub", "mul", "squared_difference"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_arithmetic_on_every_pair_of_bytes(operation, dtype):
    values = np.arange(256).astype(dtype)
    low, generator = np.iinfo(dtype).min, np.random.default_rng(0)
    for scales in [(0.5, 0.125, 1), *generator.uniform(0.02, 0.1, (3, 3))]:
        a, b, y = (
            armpy.TensorInfo(shape, dtype, armpy.Quantization(scale, low + int(zero)))
            for shape, scale, zero in zip(
                [(256, 1), (256,), (256, 256)],
                scales,
                generator.choice([0, 99, 255], 3),
                strict=True,
            )
        )
        network = armpy.Network()
        layer = armpy.layers.ElementwiseBinaryDescriptor(operation)
        network.add_output(
            "y", network.add_input("a", a).apply(layer, network.add_input("b", b), output=y)
        )
        inputs = {"a": values.reshape(-1, 1), "b": values}
        expected = armpy.load(network, "CpuRef").run(inputs)["y"]
        [stage] = armpy.optimize(network, "CpuRef").stages
        shorten_requantization(stage.network)
        feed = dict(zip(stage.network.inputs, inputs.values(), strict=True))
        [actual] = armpy.load(stage.network, "CpuRef").run(feed).values()
        np.testing.assert_array_equal(actual, expected)


def quantized_by(backend, function, x, *operands):
    """The result of the shortened layer, and its operations."""
    network = armpy.Network()
    network.add_output(
        "y", network.add_input("x", armpy.TensorInfo(x.shape, x.dtype)).map(function, *operands)
    )
    shorten_requantization(network)
    return armpy.load(network, [backend]).run(x)["y"], operations(network)


@pytest.fixture(params=["CpuRef", "GpuAcc"])
def backend(request):
    return request.getfixturevalue("opencl") if request.param == "GpuAcc" else "CpuRef"


def test_a_quotient_rounds_as_a_division_does(backend):
    """Each channel has its own scale, and the floats around each of its ties."""
    scales = np.random.default_rng(0).uniform(1, 2, 512).astype(np.float32) * 2**17
    scales[:3] = np.float32([1, 1 + 2**-23, 2 - 2**-23]) * 2**17
    ties = np.arange(-140.5, 140).reshape(-1, 1, 1) * scales
    x = (ties + np.arange(-3, 4).reshape(-1, 1) * np.spacing(ties.astype(np.float32))).astype(
        np.int32
    )
    y, steps = quantized_by(
        backend,
        lambda x, scale: (np.rint(x.cast("float32") / scale) + np.float32(3)).cast("int8"),
        x,
        scales,
    )
    assert "div" not in steps
    expected = np.clip(np.rint(x.astype(np.float32) / scales) + 3, -128, 127)
    np.testing.assert_array_equal(y, expected)
    assert np.any(np.clip(np.rint(x.astype(np.float32) * (1 / scales)) + 3, -128, 127) != expected)


@pytest.mark.parametrize(
    ("rounding", "dtype", "expected"),
    [
        ("round", "int8", [0, 127, -128, 127, -128, 127, -128, 7, 7, 9, 9, 5]),
        ("round_away", "uint8", [0, 255, 0, 255, 0, 255, 0, 7, 8, 9, 10, 4]),
    ],
)
def test_any_float_is_quantised(backend, rounding, dtype, expected):
    x = np.float32(
        [np.nan, np.inf, -np.inf, 3e38, -3e38, 2**24, -3 * 2**23, 0.99999994, 1, 3, 5, -5]
    )
    y, steps = quantized_by(backend, lambda x: (call(rounding, x / 2) + 7).cast(dtype), x)
    assert "bitcast" in steps
    assert y.tolist() == expected


@pytest.mark.parametrize("factor", [1e3, 3e38, np.nan])
def test_a_scale_may_make_sums_overflow(factor):
    x = np.int32([0, 1, -1, 2**31 - 1, -(2**31)])
    y, _ = quantized_by(
        "CpuRef", lambda x: (np.rint(x.cast("float32") * factor / 3) - 9).cast("int8"), x
    )
    assert y.tolist() == ([0] * 5 if np.isnan(factor) else [-9, 127, -128, 127, -128])


def random_formula(generator):
    """Steps that the rewrite holds back, in any order and with constants that may overflow."""

    def number():
        return np.int32(generator.integers(-(2**31), 2**31) >> generator.choice([0, 2, 12, 24, 28]))

    def quantized(x):
        scale, step = np.float32(generator.choice([1e-30, 1e-4, 0.5, 3, 1e30], 2))
        rounded = call(generator.choice(["round", "round_away"]), x.cast("float32") * scale / step)
        return (rounded + np.float32(generator.choice([0, 3, -128, 0.5, 999]))).cast(narrow())

    def narrow():
        return str(generator.choice(["int8", "uint8", "int16"]))

    def rescaled(x):
        multiplier, right = np.int32(generator.integers([2**30, 0], [2**31, 32]))
        return rounding_shift(call("multiply_high", x, multiplier), right)

    steps = [
        lambda x, y: x + number(),
        lambda x, y: x - number(),
        lambda x, y: x + y,
        lambda x, y: x - y,
        lambda x, y: x << np.int32(generator.integers(-1, 33)),
        lambda x, y: np.maximum(x, number()),
        lambda x, y: np.minimum(x, number()),
        lambda x, y: np.clip(x, -100, 100).cast(narrow()) + np.int8(generator.integers(50)),
        lambda x, y: x.cast(narrow()),
        lambda x, y: quantized(x),
        *[lambda x, y: rescaled(x)] * 3,
    ]

    def formula(x, byte, per_channel):
        values = [per_channel, x, byte.cast("int32")]
        for _ in range(10):
            first = values[-1 if generator.random() < 0.8 else generator.integers(len(values))]
            step = steps[generator.integers(len(steps))]
            values.append(step(first, values[generator.integers(len(values))]).cast("int32"))
        return values[-1] + byte

    return formula


@pytest.mark.parametrize("count", [60, pytest.param(3000, marks=pytest.mark.slow)])
def test_random_formulas_keep_their_bits(count):
    generator = np.random.default_rng(count)
    x, channels = (
        np.int32(generator.integers(-(2**31), 2**31, shape) >> generator.integers(0, 31, shape))
        for shape in ((256, 8), 8)
    )
    inputs = {"x": x, "byte": np.arange(256).astype(np.int8).reshape(-1, 1)}
    for _ in range(count):
        network = armpy.Network()
        first, second = (
            network.add_input(name, armpy.TensorInfo(each.shape, each.dtype))
            for name, each in inputs.items()
        )
        network.add_output("y", first.map(random_formula(generator), second, channels))
        expected = evaluated(network, inputs)
        shorten_requantization(network)
        np.testing.assert_array_equal(evaluated(network, inputs), expected)


def evaluated(network, inputs):
    layer = network.outputs["y"].producer
    given = {network.inputs[name]: value for name, value in inputs.items()}
    values = [x.constant.value if x.constant else given[x] for x in layer.inputs]
    result = evaluate(layer.descriptor.typed_for([x.info for x in layer.inputs]), values)
    return np.broadcast_to(result, layer.outputs[0].shape)
