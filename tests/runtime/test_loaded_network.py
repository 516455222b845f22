import itertools

import numpy as np
import pytest

import armpy
from armpy import layers
from support.backends import Remote

EXPECTED = {
    "input": [[1, 1]],
    "constant": [[7, 8]],
    "first stage": [[2, 2]],
    "first stage again": [[2, 2]],
    "last stage": [[0.5, 0.5]],
    "last stage again": [[0.5, 0.5]],
}


@pytest.fixture(scope="module")
def session():
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((1, 2)))
    first = x + 1
    last = first.apply(layers.SoftmaxDescriptor())
    constant = network.add_constant(np.float32([[7, 8]]))
    for name, tensor in zip(EXPECTED, [x, constant, first, first, last, last], strict=True):
        network.add_output(name, tensor)
    return armpy.load(network, [Remote(), "CpuRef"])


@pytest.mark.parametrize("overwrites_input", [None, *EXPECTED])
def test_an_output_from_anywhere_gets_an_array_of_its_own(session, overwrites_input):
    x = np.ones((1, 2), np.float32)
    outputs = session.run(x, out={overwrites_input: x} if overwrites_input else None)
    assert [each.backend for each in session.placement] == ["CpuRef", "Remote"]
    assert {name: array.tolist() for name, array in outputs.items()} == EXPECTED
    assert [name for name in outputs if outputs[name] is x] == [*filter(None, [overwrites_input])]
    assert not any(np.shares_memory(*two) for two in itertools.combinations(outputs.values(), 2))
