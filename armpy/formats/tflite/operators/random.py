"""Operators that draw random values, new in each run."""

from __future__ import annotations

from armpy.formats.common import sampling
from armpy.formats.common.arguments import integers
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor

#: The operators that change the random state.
DRAWING = frozenset({"MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"})


def _one_seed(seed: int, seed2: int) -> int | None:
    """Two zeros mean that the model sets no seed."""
    return ((seed << 32) + seed + seed2) % 2**64 if seed or seed2 else None


@operator("RANDOM_UNIFORM")
def random_uniform(node: Node, shape: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    sizes = tuple(integers(shape, "the shape"))
    return sampling.uniform(node.network, sizes, _one_seed(seed, seed2), node.output.dtype)


@operator("RANDOM_STANDARD_NORMAL")
def random_normal(node: Node, shape: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    sizes = tuple(integers(shape, "the shape"))
    return sampling.normal(node.network, sizes, _one_seed(seed, seed2), node.output.dtype)


@operator("MULTINOMIAL")
def multinomial(
    node: Node, logits: Tensor, count: Tensor, *, seed: int = 0, seed2: int = 0
) -> Tensor:
    [samples] = integers(count, "the number of samples", 1)
    return sampling.multinomial(logits, samples, _one_seed(seed, seed2), node.output.dtype)
