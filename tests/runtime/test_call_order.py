"""Calls take effect in the order made, and each copy of a session has its own state."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future

import numpy as np
import pytest

import armpy
from armpy.runtime import planning
from support import onnx_models

ONE = np.float32([1])


def accumulator(backend="CpuRef"):
    network = armpy.Network()
    total = network.add_state("total", np.float32([0]))
    total = total + network.add_input("x", armpy.TensorInfo((1,)))
    network.add_output("total", total)
    network.add_output("y", total)
    return armpy.load(network, [backend])


def free_sized():
    node = onnx_models.helper.make_node("Neg", ["x"], ["y"])
    graph = onnx_models.make_graph([node], [onnx_models.value_info("x", ["n"])])
    return onnx_models.load(onnx_models.make_model(graph), "CpuRef")


class Held:
    """An input whose run waits until the session's line holds this many calls."""

    def __init__(self, session, calls):
        self.line, self.calls = session._queue._line, calls

    def __array__(self, dtype=None, copy=None):
        for _ in range(5000):
            if len(self.line) >= self.calls:
                self.calls = 0
                break
            threading.Event().wait(0.001)
        return ONE


def queued(session, count):
    """Runs that are all unfinished until one more call is made."""
    first = session.submit(Held(session, count + 1))
    return [first, *(session.submit(ONE) for _ in range(count - 1))]


def totals(futures):
    return [each.result(10)["y"].item() for each in futures]


def test_reset_run_and_copy_wait_for_submitted_runs(backend):
    with accumulator(backend) as session:
        first = queued(session, 3)
        session.reset_state()
        assert all(each.done() for each in first)
        second = queued(session, 3)
        assert session.run(ONE)["y"] == 4
        third = queued(session, 2)
        assert copy.copy(session).run(ONE)["y"] == 7
    assert totals(first + second + third) == [1, 2, 3, 1, 2, 3, 5, 6]


def test_a_submitted_run_does_not_overtake_a_call_that_waits():
    session = accumulator()
    futures = [session.submit(Held(session, 3))]
    resetting = threading.Thread(target=session.reset_state)
    resetting.start()
    np.asarray(Held(session, 2))
    futures.append(session.submit(ONE))
    assert totals(futures) == [1, 1]
    resetting.join()


def test_a_cancelled_run_leaves_the_line():
    session = accumulator()
    first, cancelled = session.submit(Held(session, 3)), session.submit(ONE)
    assert cancelled.cancel()
    assert totals([first, session.submit(ONE), session.submit(ONE)]) == [1, 2, 3]


def test_saving_waits_for_the_plans_of_submitted_runs(tmp_path):
    session = free_sized()
    session.submit(Held(session, 3))
    session.submit(np.ones(0, np.float32))
    session.save(tmp_path / "model.armpy")
    assert armpy.load(tmp_path / "model.armpy", "CpuRef").saved_shapes == [{"x": (1,)}, {"x": (0,)}]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda session: session.run(ONE)["y"], 4),
        (lambda session: session.submit(ONE).result()["y"], 4),
        (lambda session: session.reset_state() or session.run(ONE)["y"], 1),
        (lambda session: copy.copy(session).run(ONE)["y"], 4),
        (lambda session: session.close(), None),
    ],
)
def test_a_callback_may_call_its_session(call, expected):
    session, answer = accumulator(), Future()
    futures = [session.submit(Held(session, 3))]
    futures[0].add_done_callback(lambda _: answer.set_result(call(session)))
    futures += [session.submit(ONE), session.submit(ONE)]
    assert answer.result(10) == expected
    assert totals(futures) == [1, 2, 3]


def test_closing_waits_for_callbacks():
    seen = []
    with accumulator() as session:
        session.submit(Held(session, 2)).add_done_callback(lambda _: seen.append(session.run(ONE)))
        session.submit(ONE)
    assert seen == [{"y": 3}]


def test_callbacks_are_called_while_python_exits():
    program = """
import pickle, sys, threading, numpy as np
class Late:
    def __array__(self, dtype=None, copy=None):
        threading.Event().wait(0.1)
        return np.float32([1])
session = pickle.load(sys.stdin.buffer)
session.submit(Late()).add_done_callback(lambda _: print(session.run([1.0])["y"]))
session.submit([1.0])
"""
    given = pickle.dumps(accumulator())
    ended = subprocess.run(
        [sys.executable, "-c", program], input=given, capture_output=True, timeout=60
    )
    assert (ended.stdout.strip(), ended.stderr) == (b"[3.]", b"")


def test_unpickled_copies_share_their_plans_and_nothing_else(backend, monkeypatch):
    session = accumulator(backend)
    session.run(ONE)
    pickled = pickle.dumps(session)
    assert pickle.loads(pickled).run(ONE)["y"] == 1
    monkeypatch.delattr(planning, "plan_network")
    first, second = pickle.loads(pickled), pickle.loads(pickle.dumps(session))
    assert [each.run(ONE)["y"] for each in (first, first, second, session)] == [1, 2, 1, 2]
    first.reset_state()
    first.close()
    assert second.run(ONE)["y"] == 2
    assert pickle.loads(pickled).run(ONE)["y"] == 1


def test_a_copy_saves_only_the_plans_that_it_has_run(tmp_path):
    pickled = pickle.dumps(free_sized())
    first, second = pickle.loads(pickled), pickle.loads(pickled)
    for session, size in ((first, 0), (second, 4)):
        session.run(np.ones(size, np.float32))
    second.save(tmp_path / "model.armpy")
    assert armpy.load(tmp_path / "model.armpy", "CpuRef").saved_shapes == [{"x": (4,)}]


def test_equal_tasks_of_a_pool_give_equal_results():
    session = accumulator()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert [pool.apply(session.run, (ONE,))["y"] for _ in range(4)] == [1] * 4
