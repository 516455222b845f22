"""A followed expression must give what NumPy computes, for every size that passes its guards."""

import numpy as np
import pytest

import armpy
from armpy.backend.single_layer import fold_layer
from armpy.formats.common.shape_arithmetic import (
    as_sizes,
    folded,
    follows_from_sizes,
    known_sizes,
)
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.sizes import evaluator, example
from armpy.sizes.conditions import Conditions

SIZES = [*range(1, 700), *(2**bits + near for bits in range(12, 31) for near in (-3, -1, 0, 1, 5))]
F32 = np.float32


def free_size(value=9):
    network = armpy.Network(fold_layer)
    size = network.sizes.add_size("n", value)
    network.sizes.input_count = 1
    return network, sizes_as_tensor(network, size)


def check(function, expected, most=699):
    """`function` is followed for the sizes up to `most`, and is right wherever it is followed."""
    network, n = free_size()
    compute = evaluator(known_sizes(n.map(function)))
    conditions = Conditions(network.sizes)
    admitted = [size for size in SIZES if conditions.admit([size], {})]
    assert admitted[:most] == list(range(1, most + 1))
    assert [compute([size])[0] for size in admitted] == expected(np.array(admitted)).tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda n: (n - 20) // 3 + (5 - n) % 7 + 1000 // n,
        lambda n: np.fmod(20 - n, 6) + np.fmod(50, -n),
        lambda n: np.sign(n - 9) * abs(30 - n) - np.clip(n, 4, 11),
        lambda n: np.where((n > 5) ^ (n % 2 == 0) | ~(n <= 40) & (n != 50), n << 2, n >> 1),
        lambda n: (n - 3).astype("int32") * 4,
    ],
)
def test_integers(function):
    check(function, function)


def test_integer_division_truncates():
    check(
        lambda n: (20 - n) / 3 + (n - 40) / -n, lambda n: np.fix((20 - n) / 3) + np.fix(40 / n - 1)
    )


def test_a_narrow_type_wraps():
    check(lambda n: (n + 120).cast("int8"), lambda n: (n + 120).astype("int8"), most=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.floor(x * F32(0.5)),
        lambda x: np.ceil(x / F32(160)),
        lambda x: np.floor((x - F32(400)) / F32(3) + F32(1)),
        lambda x: (F32(10) - x) / F32(7),
        lambda x: np.ceil(F32(1000) / x),
        lambda x: np.rint(x * F32(0.25)),
        lambda x: np.rint(x / F32(6)),
        lambda x: np.maximum(np.minimum(x * F32(1.5), F32(99.5)), F32(4)),
        lambda x: np.where(x / F32(4) < F32(7.25), x, -x),
        lambda x: x * F32(1 / 3),
        lambda x: x * F32(1 / 300),
        lambda x: np.ceil(x * F32(0.7)),
    ],
)
def test_floats(function):
    def converted(n):
        return function(n.astype("float32")).astype("int64")

    check(converted, converted)


def test_every_simple_factor_is_right_or_is_not_followed():
    followed = 0
    for factor in {F32(a / b) for a in (1, 2, 7, 9) for b in (3, 5, 7, 10, 11, 25, 41, 100)}:
        for rounding in (np.floor, np.ceil):

            def converted(n):
                return rounding(n.astype("float32") * factor).astype("int64")  # noqa: B023

            if known_sizes(free_size()[1].map(converted)):
                check(converted, converted)
                followed += 1
    assert followed > 25


@pytest.mark.parametrize(
    ("function", "size", "expected"),
    [(np.sqrt, 50, 7), (lambda x: x + 0.1, 9, 9), (lambda x: x * 0.5, 2**24 + 3, 2**23 + 2)],
)
def test_what_cannot_be_proved_is_read_with_a_right_guess(function, size, expected):
    network, n = free_size(size)
    result = n.map(lambda each: function(each.cast("float32")).cast("int64"))
    assert known_sizes(result) is None and follows_from_sizes(result)
    assert example(as_sizes(result)) == [expected]
    assert len(network.sizes.readings) == 1


def test_an_input_is_read_once_and_at_its_source():
    network, n = free_size()
    start = network.add_input("start", armpy.TensorInfo((2,), "int32"))
    end = start.cast("int64")[1] * 2 + n
    assert follows_from_sizes(end > 3) and not network.sizes.readings
    [last] = as_sizes(end, guess=[31])
    assert example(last) == 31
    assert repr(last - 2 * as_sizes(start)[1]) == "n"
    [reading] = (x for x in network.layers if x.descriptor.kind == "Read")
    assert reading.inputs[0] is start


def test_data_does_not_follow_from_sizes():
    network, n = free_size()
    x = network.add_input("x", armpy.TensorInfo((2,)))
    assert not follows_from_sizes(x.max().cast("int64") + n)


def test_a_fixed_element_becomes_a_constant():
    _, n = free_size()
    shape = n.reshape(1).apply(armpy.layers.ConcatDescriptor(), np.array([5]))
    assert folded(shape[1] * 2).constant.value == 10
    assert folded(shape * 2).made_by(armpy.layers.SizesDescriptor)


def test_a_long_chain_does_not_recurse():
    _, n = free_size()
    for _ in range(1200):
        n = n.reshape(1).reshape()
    assert repr(known_sizes(n + 1)) == "[n + 1]"
