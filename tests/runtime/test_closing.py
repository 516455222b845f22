"""Closing a session frees its weights at once, without the garbage collector."""

import copy
import gc
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest

import armpy
from armpy.backend import ITensorHandle
from armpy.network import Constant, Layer
from support import onnx_models, tflite_builder
from support.graphs import network_of

WEIGHTS = np.ones((512, 512), np.float32)
ROW = np.ones((1, 512), np.float32)


def network():
    built = armpy.Network()
    built.add_output("y", built.add_input("x", armpy.TensorInfo(ROW.shape)) @ WEIGHTS)
    return built


def onnx_bytes():
    node = onnx.helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = onnx_models.make_graph([node], [onnx_models.value_info("x", ["n", 512])])
    graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    return onnx_models.make_model(graph).SerializeToString()


def tflite_bytes():
    model = tflite_builder.ModelBuilder()
    inputs, y = [model.input(ROW, shape=(-1, 512)), model.constant(WEIGHTS), -1], model.tensor()
    model.operator("FULLY_CONNECTED", inputs, [y], tflite_builder.schema.FullyConnectedOptionsT())
    return model.finish(y)


@pytest.fixture(params=["onnx", "tflite", "armpy", "bytes", "network", "plan", "pickle", "copy"])
def load(request, backend, tmp_path):
    """Opens a session whose weights nothing else refers to."""
    path = tmp_path / "model"
    if request.param == "armpy":
        armpy.load(network(), "CpuRef").save(path)
    else:
        path.write_bytes(tflite_bytes() if request.param == "tflite" else onnx_bytes())
    return {
        "bytes": lambda: armpy.load(path.read_bytes(), backend),
        "network": lambda: armpy.load(network(), backend),
        "plan": lambda: armpy.load(armpy.optimize(network(), backend)),
        "pickle": lambda: pickle.loads(pickle.dumps(armpy.load(path, backend))),
        "copy": lambda: copy.copy(armpy.load(path, backend)),
    }.get(request.param, lambda: armpy.load(path, backend))


def used_and_closed(session):
    with session:
        [spec] = session.inputs.values()
        for rows in (1, 2) if spec.has_free_batch else (1,):
            [y] = session.run(ROW.repeat(rows, 0)).values()
            assert y.tolist() == [[512] * 512] * rows
        with pytest.raises(armpy.InputError):
            session.run(ROW.T)
        futures = [session.submit(ROW), session.submit(ROW, out=np.empty(3))]
    assert isinstance(futures[1].exception(), armpy.InputError)
    return session, futures


def holders():
    return sum(issubclass(type(x), (Constant, Layer, ITensorHandle)) for x in gc.get_objects())


@pytest.mark.long
def test_closed_sessions_and_their_futures_keep_no_weights(load):
    used_and_closed(load())
    gc.disable()
    before = holders()
    tracemalloc.start()
    try:
        kept = [used_and_closed(load()) for _ in range(2)]
        assert tracemalloc.get_traced_memory()[0] < WEIGHTS.nbytes / 4
        assert holders() <= before
    finally:
        tracemalloc.stop()
        gc.enable()
    assert all(repr(session).endswith(", closed>") for session, _ in kept)


def test_an_expanded_layer_leaves_nothing_to_the_garbage_collector():
    layer = armpy.layers.TransposeConvolution2dDescriptor(stride=2)
    weights = np.ones((2, 3, 3, 2), np.float32)
    gc.disable()
    try:
        before = holders()
        armpy.load(network_of(lambda x: x.apply(layer, weights), (1, 4, 4, 2)), "CpuRef").close()
        assert holders() <= before
    finally:
        gc.enable()


def test_a_closed_session_describes_itself_and_does_nothing_else(tmp_path):
    with armpy.load(network(), "CpuRef") as session:
        pass
    assert session.inputs["x"].shape == session.outputs["y"].shape == (1, 512)
    assert (session.saved_shapes, session.placement, session.backends[0].id) == ([], [], "CpuRef")
    for use in (
        lambda: session.run(ROW),
        lambda: copy.copy(session).run(ROW),
        lambda: pickle.dumps(session),
        lambda: session.save(tmp_path / "model.armpy"),
    ):
        with pytest.raises(armpy.LifecycleError, match="closed"):
            use()
    session.close()


def test_a_network_and_a_plan_outlive_their_sessions(backend):
    own = network()
    plan = armpy.optimize(own, backend)
    for _ in range(2):
        used_and_closed(armpy.load(own, backend))
        used_and_closed(armpy.load(plan))
    own.add_output("z", -own.outputs["y"])
    assert armpy.load(own, "CpuRef").run(ROW)["z"][0, 0] == -512


def test_numpy_takes_a_bfloat16_spec_in_a_new_process():
    program = """
import numpy as np, armpy
network = armpy.Network()
network.add_output("y", network.add_input("x", armpy.TensorInfo((2,), "bfloat16")))
spec = armpy.load(network, "CpuRef").inputs["x"]
print(np.zeros(spec.shape, spec.dtype).dtype)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"bfloat16"
