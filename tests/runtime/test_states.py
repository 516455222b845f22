"""The values that a session keeps between runs."""

import copy

import numpy as np

import armpy
from armpy.layers.control import loops
from support.free_models import free_session
from support.onnx_models import parsed_model


def test_a_copy_draws_the_same_only_where_there_is_a_seed():
    model = parsed_model("""
        () => (float[4] seeded, float[4] other) {
            seeded = RandomUniform <shape = [4], seed = 1.0> ()
            other = RandomUniform <shape = [4]> ()
        }""")
    session = armpy.load(model.SerializeToString(), "CpuRef")
    session.run()
    twin = copy.copy(session)
    first, second = session.run(), twin.run()
    assert [first[name].tolist() == second[name].tolist() for name in first] == [True, False]


def test_a_state_may_take_the_value_of_another_through_a_loop():
    def step(network, number, carried, captured):
        return loops.StepResults(None, captured)

    def lagging(x):
        network = x.network
        count, before = (network.add_state(name, np.float32(0)) for name in ("count", "before"))
        [handed_on] = loops.loop(network, step, [before], [count], trips=x[0].cast("int64"))
        network.add_output("count", count + 1)
        network.add_output("before", handed_on)
        return before

    session = free_session(lagging, (1,), backends=armpy.get_backend("CpuRef"))
    assert [session.run([1])["y"] for _ in range(5)] == [0, 0, 1, 2, 3]
