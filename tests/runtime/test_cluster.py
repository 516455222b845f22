"""`map_on_cluster`, on real clusters of worker processes."""

import contextlib
import itertools
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import armpy
from support.clusters import local_cluster

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
EXAMPLES = Path(__file__).parents[2] / "docs/examples"
IMAGES = np.random.default_rng(0).random((60, 1, 1, 8, 8), np.float32)


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as client:
        yield client


@pytest.fixture(scope="module")
def session():
    return armpy.load(EXAMPLES / "digits.onnx", backends=["CpuRef"])


def assert_like_one_session(results, session):
    assert [name for name, _ in results] == list(range(len(IMAGES)))
    for (_, found), image in zip(results, IMAGES, strict=True):
        np.testing.assert_array_equal(found["probabilities"], session.run(image)["probabilities"])


def test_results_equal_one_sessions_though_the_caller_refills_one_array(client, session):
    def refilled(array):
        for at, image in enumerate(IMAGES):
            array[...] = image
            yield at, array

    results = armpy.map_on_cluster(session, refilled(IMAGES[0].copy()), client, batch_size=7)
    assert_like_one_session(list(results), session)


def test_bad_inputs_are_named_and_the_rest_are_kept(client, session):
    inputs = {"a": IMAGES[0], "flat": np.zeros(3, "f"), "lazy": (x for x in ()), "z": IMAGES[1]}
    results = dict(armpy.map_on_cluster(session, inputs, client))
    assert [type(x) for x in results.values()] == [dict, armpy.InputError, armpy.InputError, dict]
    assert "(3,)" in str(results["flat"])


def test_an_endless_stream_is_read_a_window_ahead_by_one_session_a_worker(client):
    network = armpy.Network()
    network.add_output("y", -network.add_input("x", armpy.TensorInfo(IMAGES[0].shape)))
    session = armpy.load(network, backends=["CpuRef"])

    def sessions():
        from armpy.runtime.session import _sessions

        return sum(each.inputs.keys() == {"x"} for each in _sessions)

    def plugins(dask_worker):
        return [name for name in dask_worker.plugins if name.startswith("armpy")]

    count = itertools.count()
    results = armpy.map_on_cluster(session, ((i, IMAGES[0]) for i in count), client, batch_size=2)
    assert len(list(itertools.islice(results, 40))) == 40
    assert next(count) < 60
    assert list(client.run(sessions).values()) == [1, 1]
    results.close()
    assert not any(client.run(plugins).values())


def kept_on_workers(client):
    def count(dask_worker):
        import gc

        from armpy.runtime.engine import Engine

        plugins = [name for name in dask_worker.plugins if name.startswith("armpy")]
        # gc.get_objects would also hold a tuple that a running task is building, and so fail it.
        return len(plugins) + sum(type(each) is Engine for each in gc.get_referrers(Engine))

    return sum(client.run(count).values())


@pytest.mark.parametrize("end", ["finished", "failed", "dropped", "disconnected"])
def test_workers_keep_nothing_of_a_map_that_has_ended(client, session, end):
    def inputs():
        yield "bad", np.zeros(3, "f")
        yield from enumerate(IMAGES[:20])
        if end == "failed":
            raise KeyError

    with distributed.Client(client.scheduler.address, set_as_default=False) as visitor:
        results = armpy.map_on_cluster(session, inputs(), visitor, batch_size=2)
        next(results)
        assert kept_on_workers(client)
        if end == "dropped":
            del results
        elif end != "disconnected":
            with contextlib.suppress(KeyError):
                list(results)
        assert end == "disconnected" or not kept_on_workers(client)
    assert any(not kept_on_workers(client) for _ in range(50))
    assert not client.run_on_scheduler(
        lambda dask_scheduler: [x for x in dask_scheduler.plugins if x.startswith("armpy")]
    )


def test_two_maps_at_once_have_their_own_state():
    network = armpy.Network()
    total = network.add_state("total", np.float32([0]))
    total = total + network.add_input("x", armpy.TensorInfo((1,)))
    network.add_output("total", total)
    network.add_output("y", total)

    def totals(results):
        return {outputs["y"].item() for _, outputs in results}

    with local_cluster(1, threads=2) as client, ThreadPoolExecutor(2) as pool:
        client.run(sys.setswitchinterval, 1e-5)
        with armpy.load(network, backends=["CpuRef"]) as session:
            maps = [
                armpy.map_on_cluster(session, enumerate([[x]] * n), client, batch_size=500)
                for x, n in ((1.0, 2000), (10.0, 4000))
            ]
        assert list(pool.map(totals, maps)) == [{1}, {10}]


def test_a_worker_that_replaces_a_killed_one_gets_the_model(client, session):
    results = armpy.map_on_cluster(session, enumerate(IMAGES), client, batch_size=2)
    first = list(itertools.islice(results, 10))
    for process in client.run(os.getpid).values():
        os.kill(process, signal.SIGKILL)
    assert_like_one_session([*first, *results], session)


def test_only_the_input_that_kills_workers_is_blamed(session, tmp_path):
    started = tmp_path / "started"

    def prepare(item):
        """At first, the good input is still running when the fatal one kills the worker."""
        if item == "fatal":
            while not started.exists():
                time.sleep(0.01)
            os._exit(1)
        if not started.exists():
            started.touch()
            time.sleep(60)
        return np.zeros((1, 1, 8, 8), np.float32)

    inputs = {"a": "good", "b": "fatal"}
    with local_cluster(1, threads=2, allowed_failures=0) as client:
        results = dict(armpy.map_on_cluster(session, inputs, client, prepare=prepare, batch_size=1))
    assert [type(x) for x in results.values()] == [dict, armpy.DeviceError]


def test_the_call_ends_if_dead_workers_do_not_return(session):
    with local_cluster(1) as client:
        client.run(lambda dask_worker: dask_worker.close_gracefully(), nanny=True)  # no restart
        results = armpy.map_on_cluster(
            session, {"fatal": 1}, client, prepare=os._exit, rejoin_timeout=0
        )
        with pytest.raises(armpy.DeviceError, match=r"all workers have died.*'fatal'"):
            next(results)


def test_an_empty_cluster_is_waited_for_until_its_scheduler_is_lost(session, caplog):
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "3s"})
    with impatient, local_cluster(0) as client:

        def inputs():
            yield "a", IMAGES[0]
            client.loop.add_callback(client.loop.call_later, 1.2, client.cluster.scheduler.close)

        with pytest.raises(armpy.BackendError, match="lost the connection"):
            next(armpy.map_on_cluster(session, inputs(), client, rejoin_timeout=0))
    assert "waiting for one to join" in caplog.text
