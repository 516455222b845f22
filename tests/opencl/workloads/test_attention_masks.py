"""The cpu schedule's attention skips the parts of a mask that change no score."""

import numpy as np
import pytest

import armpy
from armpy import layers
from support.graphs import noise


@pytest.mark.parametrize("is_boolean", [False, True])
def test_one_hidden_key_is_found_in_any_place_of_an_open_mask(opencl, is_boolean):
    heads, rows, size = 40, 21, 4
    query, keys, values = (noise(1, heads, rows, size, seed=seed) for seed in range(3))
    seen = np.ones((1, heads, rows, rows), bool)
    seen[0, np.arange(heads), np.arange(heads) * 5 % rows, np.arange(heads) % rows] = False
    mask = seen if is_boolean else np.where(seen, 0, -np.inf).astype(np.float32)
    layer = layers.AttentionDescriptor(scale=1.0, has_mask=True)
    found = armpy.run_layer(layer, query, keys, values, mask, backend=opencl)
    weights = np.exp(query.astype(float) @ keys.swapaxes(2, 3)) * seen
    np.testing.assert_allclose(found, weights @ values / weights.sum(3, keepdims=True), atol=1e-5)
