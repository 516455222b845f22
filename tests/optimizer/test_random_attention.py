"""Random spellings of attention, and near misses of them, give what their layers give one by one.

ARMPY_TEST_SEEDS=5000 tries that many.
"""

import os

import numpy as np
import pytest

from armpy import Network, TensorInfo, layers
from support import transformers as plain
from support.graphs import assert_planned_equals_unplanned, random_inputs, simplified_layers

BATCH, HEADS, QUERIES, KEYS, SIZE = 2, 4, 4, 4, 4  # equal sizes let a wrong axis pass for the right
SCORES = (BATCH, HEADS, QUERIES, KEYS)


class RandomAttention:
    """Takes a usual way at each step, and now and then one that only looks like it."""

    def __init__(self, seed):
        self.rng, self.network = np.random.default_rng(seed), Network()
        group = self.pick(1, 2, 4)
        query, keys, values = (self.heads(count) for count in (HEADS, *[HEADS // group] * 2))
        #: The inputs that get no NaN.
        self.spared, value_name = set(), [*self.network.inputs][-1]
        angles = self.input((self.pick(1, BATCH), 1, QUERIES, SIZE // 2))
        query = self.rotated(query, angles) * self.pick(1, 0.5, -2)
        keys, values = (self.repeated(x, group) for x in (self.cached(keys), self.cached(values)))
        if self.pick(False, True):
            query, keys, values = (x.reshape(-1, *x.shape[2:]) for x in (query, keys, values))
        scores = self.pick(
            lambda: query @ (plain.swapped(keys) * self.pick(1, 0.5)),
            lambda: plain.swapped(keys @ plain.swapped(query)),
            odd=[lambda: keys @ plain.swapped(query)],
        )()
        changed = scores.reshape(*SCORES)
        for _ in range(self.rng.integers(5)):
            changed = self.also_output(self.changed(changed))
        weights = plain.softmax(changed.reshape(*scores.shape), self.pick(-1, odd=[-2]))
        if self.pick(False, True):
            weights = plain.without_nan(self.also_output(weights), self.pick(0, odd=[1]))
            self.spared.add(value_name)  # Attention's row of zeros reads no value
        result = self.also_output((weights @ values).reshape(BATCH, HEADS, QUERIES, SIZE))
        self.network.add_output("y", result.transpose(*self.order()))

    def pick(self, *usual, odd=()):
        choices = odd if odd and self.rng.random() < 0.08 else usual
        return choices[self.rng.integers(len(choices))]

    def input(self, shape, dtype="float32", name="x"):
        info = TensorInfo(shape, dtype)
        return self.network.add_input(f"{name}{len(self.network.inputs)}", info)

    def also_output(self, x):
        if self.pick(False, odd=[True]):
            self.network.add_output(f"y{len(self.network.outputs)}", x)
        return x

    def order(self):
        return self.pick((0, 1, 2, 3), (0, 2, 1, 3), odd=[tuple(self.rng.permutation(4).tolist())])

    def heads(self, count):
        order, shape = self.order(), (BATCH, count, KEYS, SIZE)
        return self.input([shape[order.index(axis)] for axis in range(4)]).transpose(*order)

    def cached(self, x):
        if len(self.network.inputs) % 2:
            return x
        cache = plain.joined(x, x + 1, axis=2)
        return cache[:, :, self.pick(np.s_[:KEYS], odd=[np.s_[KEYS:], np.s_[::2]])]

    def repeated(self, x, group):
        return self.pick(
            lambda: plain.repeated_heads(x, group),
            lambda: x.apply(layers.RepeatDescriptor(group, 1)),
            odd=[lambda: plain.tiled(x, 1, group, 1, 1)],
        )()

    def rotated(self, x, angles):
        halves, pairs = (plain.joined, plain.rotate_half), (plain.interleaved, plain.rotate_pairs)
        join, rotate = self.pick(halves, pairs, odd=[(halves[0], pairs[1]), (pairs[0], halves[1])])
        doubled = join(angles, self.pick(angles, odd=[angles * 2]))
        return x * np.cos(doubled) + rotate(self.pick(x, odd=[x * 2])) * np.sin(doubled)

    def mask(self, dtype):
        shape = [self.pick(1, size) for size in SCORES][self.rng.integers(3) :]
        return self.input(shape, dtype, "mask")

    def changed(self, scores):
        lowest = self.pick(-np.inf, plain.LOWEST, -100)
        return self.pick(
            lambda: scores * self.pick(0.5, odd=[-1, 0]),
            lambda: np.tanh(scores / 2) * 2,
            lambda: self.mask("float32") + scores,
            lambda: scores + plain.where(self.mask("bool"), 0, lowest),
            lambda: plain.where(self.mask("bool"), scores, lowest),
            lambda: plain.where(self.mask("bool"), lowest, scores),
            odd=[lambda: scores * self.mask("float32"), lambda: self.mask("float32") - scores],
        )()

    def feeds(self):
        """Inputs whose masks hide whole rows, and then the same with a NaN in each of some."""
        feed = random_inputs(self.network)
        for name, array in feed.items():
            if array.dtype == bool:
                feed[name] = self.rng.random(array.shape) < 0.5
        yield feed
        floats = [name for name in feed if feed[name].dtype != bool and name not in self.spared]
        for name in self.rng.choice(floats, 3):
            spoiled = feed[name].copy()
            spoiled.flat[self.rng.integers(spoiled.size)] = np.nan
            yield feed | {name: spoiled}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_recognition_keeps_hidden_rows_and_nan_as_they_were():
    seeds, found = range(int(os.environ.get("ARMPY_TEST_SEEDS", 40))), []
    for seed in seeds:
        model = RandomAttention(seed)
        try:
            assert_planned_equals_unplanned(model.network, feeds=list(model.feeds()))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        found += [layer.descriptor.kind for layer in simplified_layers(model.network)]
    for kind in ("Attention", "RotaryEmbedding"):
        assert len(seeds) / 4 < found.count(kind) < len(seeds)
