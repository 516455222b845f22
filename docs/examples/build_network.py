"""Builds by hand a network of two dense layers that computes exclusive or."""

import numpy as np

import armpy

network = armpy.Network()
bits = network.add_input("bits", armpy.TensorInfo((4, 2)))
# The first unit counts the ones, and the second fires only if there are two.
hidden = np.maximum(bits @ np.ones((2, 2), np.float32) + np.float32([0, -1]), 0)
network.add_output("xor", hidden @ np.float32([[1], [-2]]))

pairs = [[0, 0], [0, 1], [1, 0], [1, 1]]
with armpy.load(network) as session:
    for (a, b), (result,) in zip(pairs, session.run(pairs)["xor"], strict=True):
        print(f"{a} xor {b} = {result:.0f}")
