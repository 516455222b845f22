"""Random operators. Their values are not LiteRT's, so they are compared by their statistics."""

import numpy as np
import pytest

import armpy
from support.tflite_builder import options, run_litert, single_operator

LOGITS = np.float32([[0, 1, -np.inf, 2], [np.nan, 3, 3, 1]])


def model(kind, **seeds):
    inputs, dtype = (
        ((LOGITS, 50_000), "int64") if kind == "MULTINOMIAL" else ([[2, 50_000]], "float32")
    )
    return single_operator(kind, *inputs, options=options("Random", **seeds), dtype=dtype)


def run(builder):
    [values] = armpy.load(builder.finish(), "CpuRef").run(builder.feeds).values()
    return values


@pytest.mark.parametrize("kind", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"])
def test_the_distribution_is_that_of_litert(kind):
    builder = model(kind, seed=3, seed2=-4)
    actual, [expected] = run(builder), run_litert(builder.finish(), builder.feeds).values()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    for bound in (-1, 0, 0.3, 0.8, 1, 2):
        np.testing.assert_allclose(
            (actual <= bound).mean(1), (expected <= bound).mean(1), atol=0.015
        )


def test_both_seeds_count():
    pairs = [(1, 2), (1, 2), (2, 1), (1, 3), (0, 2), (2, 0)]
    firsts = [run(model("RANDOM_UNIFORM", seed=a, seed2=b))[0, 0] for a, b in pairs]
    assert firsts[0] == firsts[1]
    assert len(set(firsts)) == 5
