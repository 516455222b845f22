"""Random nests of branches and loops over vectors of changing length, as imported and as saved."""

import itertools
import random

import numpy as np
import pytest

import armpy
from armpy.formats.saved import convert
from support.onnx_models import check_against_onnxruntime, parsed_model

CONSTANTS = """<float zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0},
    int64[1] second = {1}, int64[1] most = {6}, float[0] empty = {}, float[2] pair = {1, -3}>"""


class Writer:
    """Writes nodes in ONNX's text format. Values are small whole numbers, so no sum is rounded."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()

    def names(self, count):
        return [f"v{next(self.numbers)}" for _ in range(count)]

    def block(self, visible, depth, count):
        """Some nodes, and `count` vectors that they make."""
        visible, lines = list(visible), []
        for _ in range(self.random.randint(1, 3)):
            kinds = [self.plain, self.plain, self.branch, self.loop] if depth else [self.plain]
            text, made = self.random.choice(kinds)(visible, depth)
            lines.append(text)
            visible += made * 2
        results = self.names(count)
        lines += [f"{each} = Identity({self.random.choice(visible[-5:])})" for each in results]
        return "\n".join(lines), results

    def plain(self, visible, depth):
        (a, b), (t, y) = self.random.choices(visible, k=2), self.names(2)
        return self.random.choice([
            f"{y} = Neg({a})",
            f"{t} = Concat<axis = 0>({a}, {b}) {y} = Slice({t}, first, most)",
            f"{y} = Slice({a}, second, most)",
            f"{t} = Greater({a}, zero) {y} = Compress({a}, {t})",
            f"{t} = Shape({a}) {y} = Cast<to = 1>({t})",
        ]), [y]  # fmt: skip

    def condition(self, visible, name):
        a, [t] = self.random.choice(visible), self.names(1)
        return self.random.choice([
            f"{t} = ReduceSum<keepdims = 0>({a}) {name} = Greater({t}, zero)",
            f"{t} = Size({a}) {name} = Greater({t}, two)",
        ])  # fmt: skip

    def branch(self, visible, depth):
        c, *made = self.names(3)
        bodies = []
        for side in "then", "else":
            text, (a, b) = self.block(visible, depth - 1, 2)
            bodies.append(f"{side}_branch = {side}_ () => (float[?] {a}, float[?] {b}) {{{text}}}")
        return (
            f"{self.condition(visible, c)} {', '.join(made)} = If({c}) <{', '.join(bodies)}>",
            made,
        )

    def loop(self, visible, depth):
        i, c, d, p, q, row, *made = self.names(9)
        text, (a, b) = self.block([*visible, p, q], depth - 1, 2)
        going = self.random.choice([f"{d} = Identity({c})", self.condition([a, b], d)])
        trips, starts = self.random.choice(["two", "k"]), self.random.choices(visible, k=2)
        return (
            f"""{", ".join(made)} = Loop({trips}, "", {", ".join(starts)}) <
            body = step (int64 {i}, bool {c}, float[?] {p}, float[?] {q})
                => (bool {d}, float[?] {a}, float[?] {b}, float {row}) {{
                {text} {going} {row} = ReduceSum<keepdims = 0>({a})
            }}>""",
            made,
        )


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(each, marks=pytest.mark.slow) for each in range(2, 100))]
)
def test_a_series_of_requests_agrees(seed, tmp_path):
    writer = Writer(seed)
    text, made = writer.loop(["x", "empty", "pair", "x"], 3)
    rest, (a, b) = writer.block(["x", *made], 2, 2)
    outputs = ", ".join(f"float[?] {each}" for each in (*made, a, b))
    model = parsed_model(f"(float[n] x, int64 k) => ({outputs}) {CONSTANTS} {{{text} {rest}}}")
    values = np.random.default_rng(seed)
    feeds = [
        {"x": values.integers(-4, 5, size).astype(np.float32), "k": np.array(k)}
        for size, k in values.integers(0, 5, (6, 2))
    ]
    check_against_onnxruntime(model, *feeds, tolerance=0)
    convert(model.SerializeToString(), path := tmp_path / "model.armpy")
    check_against_onnxruntime(model, *feeds, tolerance=0, session=armpy.load(path, "CpuRef"))
