import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyopencl.array
import pytest

import armpy
from armpy import layers
from armpy_opencl.cl_api import cl
from armpy_opencl.device.turns import Turn, Turns, Waiting
from armpy_opencl.execute import dispatch
from armpy_opencl.execute.single_launch import SingleLaunch

ROWS, WIDTH, DEPTH = 2048, 512, 14
#: Each product moves the columns along by one, so a piece that is skipped or stale shows.
SHIFT = np.roll(np.eye(WIDTH, dtype=np.float32), 1, axis=1)


def load_shifter(opencl, **options):
    """A session that runs for several turns at `ROWS`, and checks its indices at the end."""
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((ROWS, WIDTH)))
    for _ in range(DEPTH):
        x = x @ SHIFT
    rows = network.add_input("rows", armpy.TensorInfo((ROWS,), "int32"))
    network.add_output("y", x.apply(layers.GatherDescriptor(), rows))
    return armpy.load(network, opencl, {opencl: options})


def check_shifter(session, seed, last_row=ROWS - 1):
    x = np.random.default_rng(seed).random((ROWS, WIDTH), np.float32)
    y = session.run({"x": x, "rows": [*range(ROWS - 1), last_row]})["y"]
    assert np.array_equal(y, np.roll(x, DEPTH, axis=1))


@pytest.fixture
def host(opencl):
    if not armpy.get_backend(opencl).device.target.runs_on_host:
        pytest.skip("the target has no single launch")
    return opencl


@pytest.fixture
def launches(monkeypatch):
    """The number of workers in each single launch. `before` is called ahead of each."""
    launch, record = SingleLaunch._launch, SimpleNamespace(workers=[], before=lambda turn: None)

    def recorded(self):
        record.workers.append(self._turn.workers)
        record.before(self._turn)
        launch(self)

    monkeypatch.setattr(SingleLaunch, "_launch", recorded)
    monkeypatch.setattr(dispatch, "_MOST_SECONDS", 0)
    return record


def test_a_run_pauses_only_for_others_and_gives_the_same_values(host, launches):
    session = load_shifter(host, threads=2)
    check_shifter(session, 0)
    launches.workers.clear()
    launches.before = Turn.clear_waiting
    check_shifter(session, 1)
    assert len(launches.workers) == 1
    launches.before = lambda turn: turn.tell(Waiting.NEWCOMER)
    check_shifter(session, 2)
    assert len(launches.workers) > DEPTH
    with pytest.raises(armpy.InputError, match="out of range"):
        check_shifter(session, 3, last_row=ROWS)
    check_shifter(session, 4)


def test_ctrl_c_in_a_pause_spares_the_next_run(host, launches):
    def interrupt(turn):
        turn.tell(Waiting.NEWCOMER)
        if turn.is_paused:
            raise KeyboardInterrupt

    session = load_shifter(host, threads=2)
    launches.before = interrupt
    with pytest.raises(KeyboardInterrupt):
        check_shifter(session, 0)
    assert not session.backends[0].device.turns._running
    launches.before = lambda turn: None
    check_shifter(session, 1)


@pytest.mark.long
def test_sessions_in_threads_keep_their_values_and_faults_apart(host):
    def serve(number):
        with load_shifter(host, single_launch=number != 0) as session:
            ready.wait(60)
            for seed in range(3):
                if seed == number:
                    with pytest.raises(armpy.InputError, match="out of range"):
                        check_shifter(session, seed, last_row=ROWS)
                check_shifter(session, 10 * number + seed)

    ready = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4)))


def test_threads_limits_the_workers_of_a_short_plan_too(host, launches):
    network = armpy.Network()
    network.add_output("y", network.add_input("x", armpy.TensorInfo((ROWS, WIDTH))) @ SHIFT)
    x = np.random.default_rng(0).random((ROWS, WIDTH), np.float32)
    if armpy.get_backend(host).device.compute_units == 1:
        pytest.skip("there is only one core")
    session = armpy.load(network, host, {host: {"threads": 1}})
    launches.workers.clear()
    assert np.array_equal(session.run(x)["y"], np.roll(x, 1, axis=1))
    assert set(launches.workers) == {1}


def test_threads_never_adds_cores_and_is_refused_on_a_gpu(host, monkeypatch):
    device = armpy.get_backend(host).device
    assert armpy.get_backend(host, {"threads": "9999"}).device.compute_units == device.compute_units
    monkeypatch.setattr(device, "is_cpu", False)
    with pytest.raises(armpy.BackendError, match="not the host's processor"):
        armpy.get_backend(host, {"threads": 1})


@pytest.mark.parametrize("threads", [0, -1, 1.5, True, "two"])
def test_threads_takes_only_a_count(opencl, threads):
    with pytest.raises(armpy.BackendError, match="threads takes a whole number of 1 or more"):
        armpy.get_backend(opencl, {"threads": threads})


def test_a_blocked_queue_holds_up_no_other_session(opencl):
    network = armpy.Network()
    network.add_output("y", network.add_input("x", armpy.TensorInfo((2,))) + 1)
    first, second = armpy.load(network, opencl), armpy.load(network, opencl)
    queue = first.backends[0].queue
    on_device = pyopencl.array.to_device(queue, np.float32([1, 2]))
    assert second.run(on_device)["y"].tolist() == [2, 3]
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, [gate])
    try:
        assert second.submit([3, 4]).result(60)["y"].tolist() == [4, 5]
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)


def told(turn):
    return Waiting(turn._words[0])


@pytest.mark.parametrize(
    ("workers", "has_paused", "expected"),
    [(2, False, Waiting.NOBODY), (3, False, Waiting.NEWCOMER), (3, True, Waiting.OTHERS)],
)
def test_a_launch_hears_of_another_only_if_both_do_not_fit(workers, has_paused, expected):
    turns, first, second = Turns(cores=4), Turn(), Turn()
    first.workers, second.workers, second._words[1] = 2, workers, int(has_paused)
    turns.take(first, lambda: turns.take(second, second.clear_pause))
    assert told(first) == expected
    turns.take(first, lambda: None)
    assert told(first) == Waiting.NOBODY


def test_a_launch_hears_of_copies_and_of_separate_launches():
    turns, turn, last = Turns(cores=1), Turn(), SimpleNamespace(command_execution_status=0)
    turns.expect_launches(7, last)
    turns.take(turn, lambda: None)
    assert told(turn) == Waiting.NOBODY
    turns.take(turn, turns.expect_command)
    assert told(turn) == Waiting.OTHERS
    last.command_execution_status = cl.command_execution_status.QUEUED
    turns.expect_launches(7, last)
    turns.take(turn, lambda: None)
    assert told(turn) == Waiting.NEWCOMER
