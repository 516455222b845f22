"""One real cluster of two worker processes serves the function and the command."""

import itertools
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import armpy

distributed = pytest.importorskip("distributed")
EXAMPLES = Path(__file__).parents[2] / "docs/examples"
IMAGES = np.random.default_rng(0).random((60, 1, 1, 8, 8), np.float32)


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Without its dashboard, the scheduler still answers HTTP, by default on every interface.
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=http, **local
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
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
        from armpy.runtime.processes import sessions

        return sum(each.inputs.keys() == {"x"} for each in sessions)

    def plugins(dask_worker):
        return [name for name in dask_worker.plugins if name.startswith("armpy")]

    count = itertools.count()
    results = armpy.map_on_cluster(session, ((i, IMAGES[0]) for i in count), client, batch_size=2)
    assert len(list(itertools.islice(results, 40))) == 40
    assert next(count) < 60
    assert list(client.run(sessions).values()) == [1, 1]
    results.close()
    assert not any(client.run(plugins).values())


def test_the_command_gives_what_it_gives_alone(client, command):
    Path("in").mkdir()
    for name in ("a.png", "c.png"):
        shutil.copy(EXAMPLES / "digit.png", f"in/{name}")
    Path("in/b.png").write_text("no picture")
    arguments = ("run", EXAMPLES / "digits.onnx", "-b", "CpuRef", "-i", "in", "--json")
    alone = command(*arguments)
    shared = command(*arguments, "--scheduler", client.scheduler.address)
    assert (shared.code, shared.out) == (1, alone.out)
    assert len(shared.out.splitlines()) == 3 and "b.png" in shared.err


def test_a_worker_that_replaces_a_killed_one_gets_the_model(client, session):
    results = armpy.map_on_cluster(session, enumerate(IMAGES), client, batch_size=2)
    first = list(itertools.islice(results, 10))
    for process in client.run(os.getpid).values():
        os.kill(process, signal.SIGKILL)
    assert_like_one_session([*first, *results], session)
