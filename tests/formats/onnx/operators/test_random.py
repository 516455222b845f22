"""Random operators, against their distributions. Every bound is five standard errors or more."""

import math

import numpy as np
import pytest

import armpy
from support.onnx_models import load, parsed_model

COUNT = 40_000


def noise_model(seed=""):
    return parsed_model(f"""(float[n] x) => (float[n] y, float[n] z) {{
        y = RandomNormalLike <scale = 1.0 {seed}> (x)
        z = RandomNormalLike <scale = 1.0 {seed}> (x)
    }}""")


def draw(session, count=50):
    return session.run(np.zeros(count, np.float32))["y"]


def assert_distribution(values, cumulative):
    """Kolmogorov and Smirnov's test, which fails by chance less than once in a million."""
    expected = np.vectorize(cumulative)(np.sort(values.ravel().astype(float)))
    assert (
        abs(expected - (np.arange(values.size) + 0.5) / values.size).max() < 2.8 / values.size**0.5
    )


def test_normal_and_uniform_values_have_their_distributions():
    model = parsed_model("""(int32[n] x) => (float[200, 200] a, double[n] b, float[200, 200] c,
                                             double[n] d, float[3] e) {
        a = RandomNormal <shape = [200, 200], mean = 3.0, scale = 2.0> ()
        b = RandomNormalLike <dtype = 11> (x)
        c = RandomUniform <shape = [200, 200], low = -1.0, high = 3.0> ()
        d = RandomUniformLike <dtype = 11> (x)
        e = RandomUniform <shape = [3], low = 2.0, high = 2.0> ()
    }""")
    a, b, c, d, e = load(model).run(np.zeros(COUNT, np.int32)).values()
    assert_distribution(a, lambda x: (1 + math.erf((x - 3) / 2 / 2**0.5)) / 2)
    assert_distribution(b, lambda x: (1 + math.erf(x / 2**0.5)) / 2)
    assert_distribution(c, lambda x: (x + 1) / 4)
    assert_distribution(d, lambda x: x)
    assert e.tolist() == [2, 2, 2]


@pytest.mark.parametrize("seed", ["", ", seed = 0.0"])
def test_runs_operators_and_neighbours_are_independent(seed):
    session = load(noise_model(seed))
    rows = [x for _ in range(3) for x in session.run(np.zeros(COUNT, np.float32)).values()]
    correlations = np.corrcoef([*rows, *(np.roll(each, 1) for each in rows)])
    assert abs(correlations - np.eye(12)).max() < 6 / COUNT**0.5


@pytest.mark.parametrize("seed", ["", ", seed = 4.0"])
def test_reset_state_starts_again(seed):
    session = load(noise_model(seed))
    first = [draw(session, count).tolist() for count in (5, 9)]
    session.reset_state()
    assert [draw(session, count).tolist() for count in (5, 9)] == first


def test_a_seed_gives_the_same_series_on_every_backend(backend):
    model = noise_model(", seed = 1.5")
    one, other = load(model), load(model, backend)
    for count in (50, 50, 7):
        np.testing.assert_allclose(draw(other, count), draw(one, count), 1e-6)
    assert (draw(load(noise_model(", seed = 2.5"))) != draw(load(model))).all()


def test_bernoulli_gives_ones_as_often_as_asked():
    model = parsed_model("(float[n, 4] x) => (bool[n, 4] y) { y = Bernoulli <dtype = 9> (x) }")
    shares = load(model).run(np.tile(np.float32([0, 0.1, 0.7, 1]), (COUNT, 1)))["y"].mean(0)
    assert shares[[0, 3]].tolist() == [0, 1]
    np.testing.assert_allclose(shares[1:3], [0.1, 0.7], atol=0.0125)


def test_multinomial_draws_classes_by_their_weights(backend):
    model = parsed_model(f"""(float[2, n] x) => (int64[2, {COUNT}] y) {{
        y = Multinomial <sample_size = {COUNT}, dtype = 7> (x)
    }}""")
    session = load(model, backend)
    for classes in (7, 1, 2, 37) if backend == "CpuRef" else (7,):
        weights = np.random.default_rng(classes).random((2, classes)) + 0.1
        weights[0, 1::2] = weights[1, :-1:3] = 0
        with np.errstate(divide="ignore"):
            drawn = session.run(np.log(weights) + 500)["y"]
        shares = np.array([np.bincount(row, minlength=classes) for row in drawn]) / COUNT
        np.testing.assert_allclose(shares, weights / weights.sum(1, keepdims=True), atol=0.0135)
        assert not shares[weights == 0].any()


def test_dropout_drops_only_in_training():
    model = parsed_model("""(float[n] x, float ratio, bool training) => (float[n] y, bool[n] kept) {
        y, kept = Dropout (x, ratio, training)
    }""")
    session, x = load(model), np.arange(1, COUNT + 1, dtype=np.float32)
    y, kept = session.run({"x": x, "ratio": 0.75, "training": True}).values()
    assert kept.mean() == pytest.approx(0.25, abs=0.0125)
    np.testing.assert_array_equal(y, 4 * x * kept)
    y, kept = session.run({"x": x, "ratio": 0.75, "training": False}).values()
    assert kept.all()
    np.testing.assert_array_equal(y, x)


def test_sessions_without_a_seed_differ_even_from_a_saved_file(tmp_path):
    for seed, repeats in (("", False), (", seed = 3.0", True)):
        session = load(noise_model(seed))
        first = draw(session)
        session.save(tmp_path / "noise.armpy")
        others = [
            load(noise_model(seed)),
            *(armpy.load(tmp_path / "noise.armpy", "CpuRef") for _ in "ab"),
        ]
        draws = {first.tobytes(), *(draw(each).tobytes() for each in others)}
        assert len(draws) == (1 if repeats else 4)


def test_each_step_of_a_loop_draws_anew(backend):
    model = parsed_model("""(int64 steps) => (float[n, 3] y, float[3] after) {
        y = Loop <body = step (int64 i, bool going) => (bool still, float[3] row) {
            still = Identity (going)
            row = RandomUniform <shape = [3], seed = 2.0> ()
        }> (steps, "")
        after = RandomUniform <shape = [3], seed = 2.0> ()
    }""")
    session = load(model, backend)
    runs = [np.vstack([*session.run(steps).values()]) for steps in (4, 0, 2)]
    assert len(np.unique(np.vstack(runs))) == 3 * (5 + 1 + 3)
    session.reset_state()
    np.testing.assert_array_equal(session.run(4)["y"], runs[0][:4])


def test_a_request_that_is_planned_again_draws_the_same():
    """The draws decide a size, which is 0 at times. A plan for the other case is then abandoned."""
    model = parsed_model("""() => (float[2] y, int64[1, n] large) <float half = {0.5}> {
        y = RandomUniform <shape = [2], seed = 1.0> ()
        is_large = Greater (y, half)
        large = NonZero (is_large)
    }""")
    plain = parsed_model("() => (float[2] y) { y = RandomUniform <shape = [2], seed = 1.0> () }")
    session, twin, counts = load(model), load(plain), set()
    for _ in range(20):
        y, [large] = session.run().values()
        np.testing.assert_array_equal(y, twin.run()["y"])
        assert large.tolist() == np.flatnonzero(y > 0.5).tolist()
        counts.add(large.size)
    assert counts == {0, 1, 2}
