import numpy as np
import pytest

import armpy
from armpy.generation.sampling import Sampler


def shares(logits, temperature=1.0, top_k=None, top_p=None, draws=2000):
    sampler, logits = Sampler(temperature, top_k, top_p, seed=0), np.float32(logits)
    return np.bincount([sampler.choose(logits) for _ in range(draws)], None, len(logits)) / draws


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1, 4, 2, 3]),
        ({"top_p": 1, "top_k": 9}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"top_k": 2}, [0, 4, 0, 3]),
        ({"top_p": 0.69}, [0, 4, 0, 3]),
        ({"top_p": 0.71}, [0, 4, 2, 3]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 3]),  # a share of what top_k leaves
        ({"temperature": 0.5, "top_p": 0.5}, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_as_often_as_they_are_likely(settings, weights):
    found, expected = shares(np.log([1, 4, 2, 3]), **settings), np.divide(weights, sum(weights))
    np.testing.assert_allclose(found, expected, atol=0.04)
    assert (found > 0).tolist() == (expected > 0).tolist()


@pytest.mark.parametrize(
    ("logits", "settings", "possible"),
    [
        ([0, 5, 5, 5], {"temperature": 0}, [1]),
        ([0, 5, 5, 5], {"top_k": 1}, [1]),
        ([0, 5, 5, 5], {"top_k": 2}, [1, 2]),
        ([0, 5, 5, 5], {"top_p": 1e-300}, [1]),
        ([0, 5, 5, 5], {"temperature": 1e-300}, [1, 2, 3]),
        ([1, 1, 1], {"top_p": 1e-300}, [0]),
        ([1, 1, 1, 1], {"top_p": 0.5}, [0, 1]),
        ([1, 1, 1, 1], {"top_p": 1 - 1e-16}, [0, 1, 2, 3]),
        ([-np.inf, 0, 9, -np.inf], {"temperature": 1e300}, [1, 2]),
        ([-np.inf, 0, -np.inf], {"top_k": 2}, [1]),
        ([-3e38, 3e38, 0], {}, [1]),
        ([0, np.inf, 9], {}, [1]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_ties_and_extremes(logits, settings, possible):
    assert np.flatnonzero(shares(logits, draws=60, **settings)).tolist() == possible


@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_allow_no_choice_are_an_error(temperature):
    with pytest.raises(armpy.ModelError, match="NaN"):
        shares([9, np.nan, 1], temperature)
    with pytest.raises(armpy.InputError, match="every logit is minus infinity"):
        shares([-np.inf, -np.inf], temperature)
