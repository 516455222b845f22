"""Generated expressions against NumPy. A selector input packs many operations into one kernel."""

import numpy as np
import pytest

import armpy
from armpy import DataType
from armpy.expressions import call, evaluate, trace, typed
from armpy.layers import ElementwiseDescriptor
from armpy_opencl.codegen.expressions import ExpressionCode

COMMON = (
    "add sub mul div floor_div max min equal not_equal less less_or_equal greater "
    "greater_or_equal logical_and logical_or logical_xor",
    "neg abs sign is_nan is_inf logical_not",
)
BITS = ("mod fmod bitwise_and bitwise_or bitwise_xor shift_left shift_right", "bitwise_not")
ROUNDINGS = ("", "floor ceil trunc round round_away")
BUILT_IN = (
    "power atan2 mod fmod",
    "expm1 log log1p sin cos tan asin acos atan sinh cosh asinh acosh atanh",
)


def operations(*groups):
    binary, unary = (" ".join(names).split() for names in zip(*groups, strict=True))
    return [lambda a, b, name=name: call(name, a, b) for name in binary] + [
        lambda a, b, name=name: call(name, a) for name in unary
    ]


def edge_values(dtype):
    """48 values: whole vectors of any width, and whole rows of three."""
    if dtype.is_float:
        sizes = [0, 1e-7, 0.1, 0.49999997, 0.5, 1, 1 + 2**-11 + 2**-40, 1.5, 2.5, 3, 7, 127.5, 128]
        sizes += [255.9, 32768, 65519, 65520, 2**31, 2**32, 2**63, 2**64, 3e38, np.inf, np.nan]
        with np.errstate(over="ignore"):
            return np.array(sizes + [-float(size) for size in sizes], float).astype(dtype.numpy)
    low, high = dtype.limits
    small = np.array([0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, -1, -2, -3, -7]).astype(dtype.numpy)
    ends = np.array([low, low + 1, high - 1, high], dtype.numpy)
    drawn = np.random.default_rng(0).integers(low, high, 28, dtype.numpy, endpoint=True)
    return np.concatenate([small, ends, drawn])


def check(backend, function, *arrays, shape=None, rtol=0.0):
    descriptor = ElementwiseDescriptor(trace(function, len(arrays)), shape)
    got = armpy.run_layer(descriptor, *arrays, backend=backend)
    expression = typed(descriptor.expression, tuple(DataType(each.dtype) for each in arrays))
    expected = np.broadcast_to(evaluate(expression, arrays, got.shape), got.shape)
    if DataType(got.dtype).is_float:
        np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol, rtol * 1e-37)
    else:
        np.testing.assert_array_equal(got, expected)


def check_packed(backend, functions, values, result_type=None, rtol=0.0):
    """Every function on every pair of values, in vectors and then in rows too short for one."""

    def packed(selector, a, b):
        results = [function(a, b).cast(result_type or values.dtype) for function in functions]
        chosen = results[0]
        for number, result in enumerate(results[1:], 1):
            chosen = np.where(selector == number, result, chosen)
        return chosen

    a, b = np.meshgrid(values, values)
    selector = np.arange(len(functions), dtype=np.int32).reshape(-1, 1, 1)
    for row in (48, 3):
        rows = a.reshape(-1, row), b.reshape(-1, row)[:, :1]
        check(backend, packed, selector, *rows, rtol=rtol)


def conversions(a_bits):
    """To every type, each then widened to 64 bits without loss."""
    return [
        lambda a, b, to=to: (
            np.where(np.isnan(a.cast(to)), 0.25, a.cast(to).cast("float64")).bitcast("int64")
            if to.is_float
            else a.cast(to)
        )
        for to in DataType
        if not to.is_storage_only
    ] + [lambda a, b: a.bitcast(f"int{a_bits}")]


@pytest.mark.parametrize("dtype", [each for each in DataType if each.is_integer])
def test_integers_are_exact(opencl, dtype):
    functions = operations(COMMON, BITS) + conversions(8 * dtype.itemsize)
    if dtype is DataType.INT32:
        functions += operations(("multiply_high", ""))
        functions += [
            lambda a, b: call("multiply_add_high", a, b, (b.cast("int64") << 32) - a),
            lambda a, b: call("multiply_add_high", a, b, a.cast("int64") * -b),
        ]
    check_packed(opencl, functions, edge_values(dtype), "int64")


@pytest.mark.parametrize("dtype", [DataType.INT8, DataType.UINT16, DataType.INT64])
def test_integer_powers_wrap(opencl, dtype):
    check_packed(opencl, operations(("power", "")), edge_values(dtype))


@pytest.mark.parametrize("dtype", [each for each in DataType if each.is_float])
def test_floats_are_exact(opencl, dtype):
    def bits_of(function):
        def bits(a, b):
            result = function(a, b).cast("float64")
            return np.where(np.isnan(result), 0.25, result + 0.0).bitcast("int64")

        return bits

    functions = operations(COMMON, ROUNDINGS, ("", "sqrt"))
    functions += [
        lambda a, b: np.clip(a, -1.0, 6.0),
        lambda a, b: np.maximum(a, np.nan),
        lambda a, b: a * a - b * b,  # a fused multiply-add would leave the rounding error
    ]
    functions = [*map(bits_of, functions), *conversions(8 * dtype.itemsize)]
    check_packed(opencl, functions, edge_values(dtype), "int64")


def test_a_fused_multiply_add_rounds_once(opencl):
    """The first sum is a little above a tie, but is the tie itself in float64."""
    a, b = np.float32([1 + 2**-12, 1 + 2**-12, 1 + 2**-12, 3]), np.float32(1 + 2**-12)
    c = np.float32([2**-80, -(2**-80), -1, np.inf])
    layer = ElementwiseDescriptor(lambda a, b, c: call("fused_multiply_add", a, b, c))
    for backend in (opencl, "CpuRef"):
        result = armpy.run_layer(layer, a, b, c, backend=backend)
        assert result.tolist() == [1 + 2**-11 + 2**-23, 1 + 2**-11, 2**-11 + 2**-24, np.inf]


def test_built_in_functions(opencl):
    check_packed(opencl, operations(BUILT_IN), edge_values(DataType.FLOAT32), rtol=2e-6)


def test_curves_over_all_magnitudes(opencl):
    spread = np.geomspace(1e-37, 3e38, 5000)
    x = [[0, np.inf, -np.inf, np.nan], spread, -spread, np.linspace(-5, 5, 50001)]
    x = np.concatenate([*x, np.linspace(-110, 90, 50001)]).astype(np.float32)

    def curves(which, x):
        return np.where(which == 0, np.exp(x), np.where(which == 1, np.tanh(x), call("erf", x)))

    check(opencl, curves, np.arange(3).reshape(3, 1), x, rtol=1e-6)


def test_logarithms_over_all_magnitudes(opencl):
    spread = np.geomspace(2e-38, 1e38, 20000)
    x = [[0, 1, -1, np.inf, -np.inf, np.nan], spread, -spread, np.linspace(-1, 2, 50001)]
    if armpy.get_backend(opencl).device.limits.has_denormals:
        x.append(np.geomspace(1.5e-45, 2e-38, 100))
    x = np.concatenate(x).astype(np.float32)
    both = ElementwiseDescriptor(lambda which, x: np.where(which, np.log1p(x), np.log(x)))
    got = armpy.run_layer(both, np.array([[False], [True]]), x, backend=opencl)
    with np.errstate(all="ignore"):
        expected = np.log(x.astype(float)), np.log1p(x.astype(float))
    np.testing.assert_allclose(got, expected, rtol=1e-6, atol=3e-45)  # two subnormal steps


def test_waves_near_their_zeros_and_beside_huge_angles(opencl):
    turns = np.arange(-6000, 6000) * (np.pi / 2)
    spread = np.geomspace(1e-37, 3e38, 5000)
    mixed = np.random.default_rng(0).permutation([0, np.inf, np.nan, *spread, *-spread])
    x = np.concatenate([turns, mixed, np.linspace(-9e3, 9e3, 99991)]).astype(np.float32)
    waves = ElementwiseDescriptor(lambda which, x: np.where(which, np.cos(x), np.sin(x)))
    got = armpy.run_layer(waves, np.array([[False], [True]]), x, backend=opencl)
    with np.errstate(invalid="ignore"):
        expected = np.sin(x.astype(float)), np.cos(x.astype(float))
    np.testing.assert_allclose(got, expected, rtol=1e-6)
    assert np.nanmax(np.abs(got)) == 1


def test_every_float16_survives(opencl):
    bits = np.arange(2**16, dtype=np.uint16)
    check(opencl, lambda x: x.bitcast("float16").bitcast("uint16"), bits)


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_broadcasts(opencl, monkeypatch, schedule):
    monkeypatch.setattr(armpy.get_backend(opencl).device, "schedule", schedule)
    random = np.random.default_rng(0)
    for shapes in [((2, 1, 3, 5, 1, 1, 37), (7, 1, 1, 1, 4, 1)), ((), (1, 1)), ((0, 3), (3,))]:
        a, b = (random.integers(-99, 99, shape) for shape in shapes)
        check(opencl, lambda a, unused, b, index: a * 1000 + b - index * 7, a, a, b)
    check(opencl, lambda index: index % 3 == 0, shape=(3, 1500))


def test_constants_past_the_scalars_are_inlined(opencl):
    def chain(x):
        for step in range(60):
            x = x * (1 + step / 64)
        return np.maximum(x, -np.inf)

    check(opencl, chain, edge_values(DataType.FLOAT32))


def test_only_nan_tells_constants_apart():
    def code(limit):
        return ExpressionCode(typed(trace(lambda x: np.maximum(x, limit)), (DataType.FLOAT32,)))

    assert len({code(0.0), code(6.0), code(np.nan)}) == 2
    assert list(code(6.0).scalars.values()) == [6]


def test_float64_inside_is_refused_without_the_extension(opencl, monkeypatch):
    backend = armpy.get_backend(opencl)
    monkeypatch.setattr(backend.device, "has_float64", False)
    descriptor = ElementwiseDescriptor(lambda x: (x.cast("float64") / 3).cast("float32"))
    with pytest.raises(armpy.ArmpyError, match="no float64"):
        armpy.run_layer(descriptor, np.ones(3, np.float32), backend=opencl)


def test_in_place(opencl):
    backend = armpy.get_backend(opencl)
    x = np.arange(5003, dtype=np.float32)
    handle = backend.create_tensor_handle_factory().create_tensor_handle(
        armpy.TensorInfo(x.shape, x.dtype)
    )
    queue = armpy.QueueDescriptor(ElementwiseDescriptor(lambda x: x + 1), [handle], [handle])
    workload = backend.create_workload_factory().create_workload(queue)
    handle.allocate()
    handle.copy_from(x)
    workload.post_allocation_configure()
    workload.execute()
    np.testing.assert_array_equal(handle.to_numpy(), x + 1)
