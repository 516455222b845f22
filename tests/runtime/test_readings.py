"""Sizes that a run reads back, and the search for a plan that fits them."""

import numpy as np
import pytest

import armpy
from armpy import InputError, ModelError, TensorInfo, UnsupportedError
from armpy.backend import WorkloadError
from support.backends import Softmax, SoftmaxOnly
from support.free_models import free_session, plan_count
from support.graphs import noise
from support.onnx_models import parsed_model


def leading(x, guess=3):
    """As many of the first rows as the first element says."""
    [count] = x.network.read_sizes(x[0, 0].cast("int64"), [guess])
    if not 0 <= count <= x.shape[0]:
        raise ModelError(f"there are {x.shape[0]} rows, not {count}")
    return x[:count] * 2


def with_count(count, *shape):
    x = noise(*shape)
    x[0, 0] = count
    return x


def test_one_plan_serves_every_count_but_perhaps_zero(backend):
    session = free_session(leading, ("rows", "columns"), backends=armpy.get_backend(backend))
    for count, *shape in [(3, 5, 2), (1, 1, 1), (0, 4, 3), (9, 9, 7), (0, 2, 5), (2, 4, 3)]:
        x = with_count(count, *shape)
        np.testing.assert_array_equal(session.run(x)["y"], x[:count] * 2, strict=True)
    assert plan_count(session) == (2 if backend == "CpuRef" else 1)


def test_a_guess_that_fails_the_import_is_not_the_callers_fault():
    session = free_session(lambda x: leading(x, 99), ("n", 2), backends=armpy.get_backend("CpuRef"))
    assert session.run(with_count(2, 4, 2))["y"].shape == (2, 2)
    with pytest.raises(ModelError, match="there are 6 rows, not 7"):
        session.run(with_count(7, 6, 2))
    assert session.run(with_count(5, 6, 2))["y"].shape == (5, 2)


def test_a_size_past_the_limit_is_refused_before_it_is_allocated():
    def filled(x):
        [count] = x.network.read_sizes(x.cast("int64"), [2])
        return x.network.fill(TensorInfo((count, count)), 1)

    session = free_session(filled, (1,), backends=armpy.get_backend("CpuRef"))
    with pytest.raises(armpy.ArmpyError, match=r"\(1000000, 1000000\) is above the limit"):
        session.run([1e6])
    assert session.run([3])["y"].tolist() == [[1] * 3] * 3


def test_a_request_that_starts_again_updates_its_state_once():
    def counting(x):
        runs = x.network.add_state("runs", np.float32(0)) + 1
        x.network.add_output("runs", runs)
        return runs + leading(x).sum() * 0

    session = free_session(counting, (4, 2), backends=armpy.get_backend("CpuRef"))
    assert [session.run(with_count(n, 4, 2))["y"] for n in (0, 3, 0, 1)] == [1, 2, 3, 4]


class Narrow(SoftmaxOnly):
    """Knows nothing of free sizes. It declines long rows, and fails on rows of 5."""

    class Workload(Softmax):
        @classmethod
        def why_unsupported(cls, descriptor, info, backend):
            assert all(type(size) is int for size in info.inputs[0].shape)
            return "too long" if info.inputs[0].shape[-1] > 8 else None

        def configure(self):
            if self.inputs[0].info.shape[-1] == 5:
                raise WorkloadError.refusal("Narrow", self.queue, "five")

    id = "Narrow"
    workloads = {armpy.layers.SoftmaxDescriptor: Workload}


def test_a_backend_for_plain_integers_is_asked_about_each_shape():
    backends = [Narrow(), armpy.get_backend("CpuRef")]
    session = free_session(
        lambda x: x.apply(armpy.layers.SoftmaxDescriptor()), ("n",), backends=backends
    )
    for size in (3, 9, 4, 5, 20, 6, 5, 2):
        x = noise(size)
        np.testing.assert_allclose(session.run(x)["y"], np.exp(x) / np.exp(x).sum(), rtol=1e-5)
        assert session.placement[0].backend == ("CpuRef" if size in (5, 9, 20) else "Narrow")
    assert plan_count(session) == 3


def test_a_size_that_no_backend_takes_is_refused_and_others_still_run():
    session = free_session(
        lambda x: x.apply(armpy.layers.SoftmaxDescriptor()), ("n",), backends=Narrow()
    )
    for size, message in ((9, "too long"), (5, "five")):
        session.run(noise(3))
        with pytest.raises(UnsupportedError, match=message):
            session.run(noise(size))


def free_network():
    network = armpy.Network()
    rows = network.sizes.add_size("rows", 4)
    x = network.add_input("x", TensorInfo((rows, 2)))
    network.add_output("y", (x - x.mean(0))[1:] if rows > 2 else x)
    return network


@pytest.mark.parametrize("planned", [False, True])
def test_a_network_that_is_built_by_hand_may_have_free_sizes(planned):
    network = free_network()
    session = (
        armpy.load(armpy.optimize(network, "CpuRef")) if planned else armpy.load(network, "CpuRef")
    )
    assert session.inputs["x"].shape == ("rows", 2)
    for rows in (7, 3):
        x = noise(rows, 2)
        np.testing.assert_allclose(session.run(x)["y"], (x - x.mean(0))[1:], atol=1e-6)
    with pytest.raises(InputError, match="rows is at least 3, and here it is 2"):
        session.run(noise(2, 2))


@pytest.mark.parametrize("lengths", [(5, 70_000), (70_000, 5)])
def test_two_plans_may_make_different_readings(lengths, tmp_path):
    """Planning chooses a short input's branch. A long one's, or a saved one's, waits for a run."""
    model = parsed_model("""
        (float[n] x) => (int64[1, k] found) <float ten = {10}> {
            shape = Shape(x)
            ones = ConstantOfShape <value = float[1] {1}> (shape)
            length = ReduceSum <keepdims = 0> (ones)
            is_long = Greater(length, ten)
            y = If(is_long) <
                then_branch = a () => (float[n] changed) { changed = Abs(x) },
                else_branch = b () => (float[n] changed) { changed = Neg(x) }>
            found = NonZero(y)
        }""")
    session = armpy.load(model.SerializeToString(), "CpuRef")
    feeds = [np.ones(lengths[0]), np.zeros(lengths[1])]
    assert [session.run(x)["found"].size for x in feeds] == [lengths[0], 0]
    session.save(tmp_path / "m")
    saved = armpy.load(tmp_path / "m", "CpuRef")
    assert [saved.run(x)["found"].size for x in feeds] == [lengths[0], 0]
