"""Sessions among threads, futures and processes."""

import asyncio
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import armpy

DIGITS = Path(__file__).parents[2] / "docs/examples/digits.onnx"


def doubling(times=1):
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((2, 3)))
    for _ in range(times):
        x = x + x
    network.add_output("y", x)
    return network


def filled(value):
    return np.full((2, 3), value, np.float32)


def test_threads_share_sessions_and_their_device(backend):
    sessions = [armpy.load(doubling(), [backend]) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: sessions[i % 2].run(filled(i))["y"], range(200)))
    np.testing.assert_array_equal(results, [filled(2 * i) for i in range(200)])


def test_futures_can_be_awaited_carry_errors_and_finish_before_close():
    async def both(session):
        return await asyncio.gather(session.submit(filled(1)), session.submit(filled(2)))

    with armpy.load(doubling(), ["CpuRef"]) as session:
        assert [each["y"][0, 0] for each in asyncio.run(both(session))] == [2, 4]
        assert isinstance(session.submit([1]).exception(), armpy.InputError)
        futures = [session.submit(filled(i)) for i in range(20)]
    assert [each.result(0)["y"][0, 0] for each in futures] == list(range(0, 40, 2))
    with pytest.raises(armpy.LifecycleError, match="closed"):
        session.submit(filled(0))
    assert repr(session) == "<Session (x: float32[2, 3]) -> (y: float32[2, 3]) on CpuRef, closed>"


def test_a_pickle_holds_external_data(tmp_path):
    path, image = tmp_path / "model.onnx", np.ones((1, 1, 8, 8), np.float32)
    onnx.save(onnx.load(DIGITS), path, save_as_external_data=True, size_threshold=0)
    session = armpy.load(path, ["CpuRef"])
    for file in tmp_path.iterdir():
        file.unlink()
    copy = pickle.loads(pickle.dumps(session))
    np.testing.assert_equal(copy.run(image), session.run(image))
    copy.close()
    np.testing.assert_equal(pickle.loads(pickle.dumps(session)).run(image), session.run(image))


def test_deep_networks_and_plans_pickle():
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((2, 3)))
    for _ in range(400):
        x = x + filled(1)
    network.add_output("y", x)
    assert len(pickle.loads(pickle.dumps(network)).layers) == 400
    plan = pickle.loads(pickle.dumps(armpy.optimize(doubling(2), ["CpuRef"])))
    assert pickle.loads(pickle.dumps(armpy.load(plan))).run(filled(1))["y"][0, 0] == 4


def test_a_pickle_keeps_the_options(opencl):
    session = armpy.load(DIGITS, [opencl, "CpuRef"], {opencl: {"single_launch": False}})
    backends = pickle.loads(pickle.dumps(session)).backends
    assert [(each.id, each.options) for each in backends] == [
        (opencl, {"single_launch": False}),
        ("CpuRef", {}),
    ]


#: A run is held at a gate. If it kept the GIL, or the child waited for it, this would never end.
MID_RUN = """
import os, pickle, sys, time, warnings
import numpy as np, armpy, pyopencl as cl
warnings.simplefilter("ignore", DeprecationWarning)
session, x = pickle.load(sys.stdin.buffer)
queue = session.backends[0].queue
gate = cl.UserEvent(queue.context)
cl.enqueue_barrier(queue, [gate])
future = session.submit(x)
while not session._engine.lock.locked():
    time.sleep(0.001)
time.sleep(0.05)
assert not future.done()
if not os.fork():
    for use in (
        lambda: session.run(x),
        lambda: session.submit(x),
        future.result,
        lambda: pickle.loads(pickle.dumps(session)).run(x),
    ):
        try:
            use()
        except armpy.ArmpyError as error:
            print("spawn" in str(error), flush=True)
    session.reset_state()
    session.close()
    os._exit(0)
os.wait()
gate.set_status(cl.command_execution_status.COMPLETE)
print(future.result()["y"][0, 0])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_waiting_run_frees_the_gil_and_a_child_forked_meanwhile_is_refused(opencl):
    given = pickle.dumps((armpy.load(doubling(), [opencl]), filled(4)))
    result = subprocess.run(
        [sys.executable, "-c", MID_RUN], input=given, capture_output=True, timeout=120
    )
    assert (result.stdout.split(), result.stderr) == ([b"True"] * 4 + [b"8.0"], b"")


def test_a_session_of_a_saved_model_pickles(tmp_path):
    armpy.load(doubling(), ["CpuRef"]).save(tmp_path / "model.armpy")
    session = armpy.load(tmp_path / "model.armpy", ["CpuRef"])
    assert pickle.loads(pickle.dumps(session)).run(filled(3))["y"][0, 0] == 6
