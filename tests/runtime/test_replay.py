"""A repeated run is replayed, and gives what a fresh one would."""

import copy

import numpy as np
import pytest

import armpy
from armpy.runtime.program import Program
from support.free_models import free_session
from support.onnx_models import load, parsed_model


@pytest.fixture
def fresh_runs(opencl, monkeypatch):
    """Lists the runs of programs that are not replayed."""
    if not armpy.get_backend(opencl).device.target.runs_on_host:
        pytest.skip("the host cannot use the device's memory in place")
    seen, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *given: seen.append(given[0]) or run(*given))
    return seen


def test_outputs_are_new_arrays_and_inputs_are_still_checked(opencl, fresh_runs):
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((3,)))
    network.add_output("y", x * 3)
    network.add_output("same", x)
    session = armpy.load(network, opencl)
    table = np.arange(12, dtype=np.float32).reshape(3, 4)
    results = [session.run(table[:, column]) for column in range(4)]
    assert len(fresh_runs) == 1
    assert [each["y"].tolist() for each in results] == (3 * table.T).tolist()
    assert [each["same"].tolist() for each in results] == table.T.tolist()
    good = np.ones(3, np.float32)
    for bad in good[:1], good.astype(complex), {"z": good}, {"x": good, "z": good}, {}:
        session.run(good)
        with pytest.raises(armpy.InputError):
            session.run(bad)


def test_a_replay_reports_bad_data_and_spares_the_next(opencl, fresh_runs):
    network = armpy.Network()
    rows = network.add_input("rows", armpy.TensorInfo((2,), "int32"))
    network.add_output("y", network.add_constant(np.float32([5, 6, 7])).take(rows))
    session = armpy.load(network, opencl)
    for _ in range(15):  # through the trials, so on the driver's threads and by direct calls
        assert session.run(np.int32([2, 0]))["y"].tolist() == [7, 5]
        with pytest.raises(armpy.InputError, match="out of range"):
            session.run(np.int32([2, 3]))
    assert len(fresh_runs) == 1


def test_another_shape_or_selection_ends_the_replay(opencl, fresh_runs):
    session = free_session(lambda x: x * 3, ("n",), backends=armpy.get_backend(opencl))
    for length in (2, 2, 2, 500, 2, 2, 500, 500, 500):
        x = np.arange(length, dtype=np.float32)
        assert session.run(x)["y"].tolist() == [3 * each for each in range(length)]
    assert len(fresh_runs) < 6
    assert session.run(x[:7], outputs=["y"])["y"].shape == (7,)
    assert session.run(x + 1)["y"].tolist() == [3 * each for each in range(1, 501)]


def test_states_go_on_through_replays_copies_and_resets(opencl, fresh_runs):
    network = armpy.Network()
    total = network.add_state("total", np.full(3, 10, np.float32))
    total = total + network.add_input("x", armpy.TensorInfo((3,)))
    network.outputs["total"] = total
    network.add_output("y", total * 3)
    session, ones = armpy.load(network, opencl), np.ones(3, np.float32)

    def next_values(session, count):
        return [session.run(ones)["y"][0] for _ in range(count)]

    assert next_values(session, 3) == [33, 36, 39]
    assert len(fresh_runs) == 1
    assert next_values(copy.copy(session), 2) == [42, 45]
    assert session.run([2, 2, 2])["y"][0] == 45
    assert next_values(session, 2) == [48, 51]
    session.reset_state()
    assert next_values(session, 2) == [33, 36]


def test_data_that_takes_another_branch_is_not_replayed(opencl, fresh_runs):
    model = parsed_model("""
        (float[3] x) => (float[3] y) <float zero = {0}> {
            total = ReduceSum<keepdims = 0>(x)
            is_positive = Greater(total, zero)
            y = If(is_positive) <
                then_branch = a () => (float[3] twice) { twice = Add(x, x) },
                else_branch = b () => (float[3] less) { less = Sub(x, total) }>
        }""")
    session = load(model, opencl)
    for value, expected in (1, 2), (2, 4), (3, 6), (-1, 2), (-3, 6), (-4, 8), (5, 10):
        assert session.run(np.full(3, value, np.float32))["y"].tolist() == [expected] * 3
    assert len(fresh_runs) == 2 * 3  # the model and a branch, at each change


def test_data_that_gives_another_size_is_not_replayed(opencl, fresh_runs):
    def leading(x):
        [count] = x.network.read_sizes(x[0].cast("int64"), [1])
        return x[:count] * 3 if 0 < count <= 4 else x

    session = free_session(leading, (4,), backends=armpy.get_backend(opencl))
    for count, last in (2, 5), (2, 6), (4, 7), (4, 8), (1, 9):
        result = session.run(np.float32([count, last, last, last]))["y"]
        assert result.tolist() == [3 * count, *[3 * last] * (count - 1)]
    assert len(fresh_runs) == 3
