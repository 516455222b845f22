import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armpy
from armpy import DataType, InputError, Network, TensorInfo, TensorSpec, layers
from armpy.backend import HostTensorHandle
from armpy.formats import Model
from armpy.formats.saved import convert
from support.graphs import network_of, noise


def session_of(function, **inputs):
    """A session of a model with free sizes, and the input shapes that it has been built for."""
    builds = []

    class Function(Model):
        def build(self, network, inputs):
            builds.append([x.shape for x in inputs.values()])
            network.add_output("y", function(**inputs))

    model = Function()
    model.inputs, model.outputs = inputs, {"y": TensorSpec(None, DataType.FLOAT32)}
    return armpy.Session(model, [armpy.get_backend("CpuRef")]), builds


ROWS = TensorSpec(("rows", 4), DataType.FLOAT32)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"image": 1}, r"no input 'image'; it takes 'x0' \(float32\[1, 3, 2, 2\]\)"),
        ({}, "'x0' is missing"),
        (noise(3, 2, 2), r"'x0' has shape \(3, 2, 2\).*add a batch axis"),
        (noise(1, 2, 2, 3), "channels first"),
        (np.zeros((1, 3, 2, 2), np.int32), "'x0' has type int32, but float32 is expected"),
        ({"x0": noise(1, 3, 2, 2), "extra": 1}, "no input 'extra'"),
    ],
)
def test_bad_input_is_named_before_and_after_a_good_run(given, message):
    session = armpy.load(network_of(lambda x: -x, (1, 3, 2, 2)), "CpuRef")
    for _ in range(2):
        with pytest.raises(InputError, match=message):
            session.run(given)
        assert session.run(np.ones((1, 3, 2, 2), np.float32))["y0"].sum() == -12


def test_several_inputs_need_names():
    with pytest.raises(InputError, match="dict of inputs by name"):
        armpy.load(network_of(np.add, (1,), (1,)), "CpuRef").run([1.0])


def test_any_memory_order_and_float_width_serves(backend):
    session, x = armpy.load(network_of(lambda x: x + 1, (2, 3)), backend), noise(2, 3)
    for given in (x, np.asfortranarray(x), x.astype(">f4"), x.astype(float), x.tolist(), x):
        np.testing.assert_array_equal(session.run(given)["y0"], x + 1, strict=True)


def test_returned_arrays_belong_to_the_caller(backend):
    network = network_of(lambda x: (x, (y := x + 1), y, x.network.add_constant([7.0])), (1,))
    session, x = armpy.load(network, backend), np.float32([1])
    first = list(session.run(x).values())
    for position, array in enumerate(first):
        array[:] = -position
    assert [array.item() for array in session.run(x).values()] == [1, 2, 2, 7]
    assert [array.item() for array in first] == [0, -1, -2, -3]


def test_state_lasts_until_it_is_reset(backend):
    network = Network()
    total = network.add_state("total", np.float32([10])) + network.add_input("x", TensorInfo((1,)))
    network.add_output("total", total)
    network.add_output("y", total)
    session, feed = armpy.load(network, backend), {"x": np.float32([1])}
    assert (list(session.inputs), list(session.outputs)) == (["x"], ["y"])
    assert [session.run(feed) for _ in range(3)] == [{"y": 11}, {"y": 12}, {"y": 13}]
    assert list(feed) == ["x"]
    session.reset_state()
    assert session.run(feed) == {"y": 11}


def test_a_plan_loads_and_a_closed_session_refuses():
    plan = armpy.optimize(network_of(lambda x: -x, (1,)), "CpuRef")
    with pytest.raises(armpy.BackendError, match="has its backends already"):
        armpy.load(plan, "CpuRef")
    with armpy.load(plan) as session:
        assert session.run([2]) == {"y0": -2}
    with pytest.raises(armpy.LifecycleError, match="closed"):
        session.run([2])


def test_one_import_and_one_upload_serve_all_sizes(monkeypatch):
    uploads, weights, copy_from = [], noise(5, 4), HostTensorHandle.copy_from
    monkeypatch.setattr(
        HostTensorHandle, "copy_from", lambda self, x: uploads.append(x.shape) or copy_from(self, x)
    )
    layer = layers.FullyConnectedDescriptor(transpose_weights=True)
    session, builds = session_of(lambda x: x.apply(layer, weights), x=ROWS)
    assert session.placement == []
    for rows in (1, 1, 2, 1, *range(3, 12), 1):
        x = noise(rows, 4)
        np.testing.assert_allclose(session.run(x)["y"], x @ weights.T, atol=1e-6)
    assert len(builds) == 1
    assert uploads == [(4, 5)]


def test_an_empty_batch_runs():
    session, _ = session_of(lambda x: x @ noise(4, 2), x=ROWS)
    assert session.run(noise(0, 4))["y"].shape == (0, 2)


def test_a_small_input_may_decide_a_shape():
    count = TensorSpec((), DataType.INT64)
    session, _ = session_of(lambda x, n: x[: int((n + 1).value)], x=ROWS, n=count)
    for n in (0, 2, 0):
        assert len(session.run({"x": noise(5, 4), "n": np.array(n)})["y"]) == n + 1


def test_data_may_decide_a_shape():
    session, _ = session_of(lambda x: x[: int(x.sum().value)], x=ROWS)
    for rows in (3, 7, 3):
        assert len(session.run(np.eye(100, 4, dtype="f") * rows / 4)["y"]) == rows


def test_a_large_tensor_may_not_decide_an_option():
    session, _ = session_of(lambda x: x * x.value.max(), x=ROWS)
    with pytest.raises(armpy.UnsupportedError, match=r"only a run can compute.*\[2000, 4\]"):
        session.run(noise(2000, 4))


def test_threads_may_share_a_session():
    session, _ = session_of(lambda x: x + 1, x=ROWS)
    arrays = [noise(1 + seed % 3, 4, seed=seed) for seed in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(arrays, pool.map(session.run, arrays), strict=True):
            np.testing.assert_array_equal(outputs["y"], x + 1)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_goes_on_from_the_state_by_itself(duplicate):
    network = Network()
    count = network.add_state("count", np.float32([0])) + 1
    network.add_output("count", count)
    network.add_output("y", count)
    session = armpy.load(network, "CpuRef")
    session.run()
    first, second = duplicate(session), duplicate(session)
    assert [each.run()["y"].item() for each in (first, first, second, session)] == [2, 3, 2, 2]
    first.close()
    assert second.run() == {"y": 3}


def test_an_input_too_large_to_decide_gets_one_plan_for_all_values():
    session, builds = session_of(
        lambda x: x * (x.value.item() if x.size == 1 else 2), x=TensorSpec(("n",), DataType.FLOAT32)
    )
    assert session.run([3]) == {"y": 9}
    assert [session.run([value] * 100)["y"][0] for value in (1, 2, 3)] == [2, 4, 6]
    assert builds.count([(100,)]) == 1


def test_options_that_are_no_dict_are_refused():
    with pytest.raises(armpy.BackendError, match="a dict of dicts"):
        armpy.load(network_of(lambda x: -x, (1,)), "CpuRef", ["GpuAcc"])


@pytest.mark.parametrize("name", ["other.onnx", "other.TFLite"])
def test_saving_refuses_the_name_of_another_format(tmp_path, name):
    network = armpy.Network()
    network.add_output("y", -network.add_input("x", armpy.TensorInfo((1,))))
    (tmp_path / name).write_text("a model")
    for save in armpy.load(network, "CpuRef").save, lambda path: convert(network, path):
        with pytest.raises(armpy.ModelError, match=r"would be a \.armpy file"):
            save(tmp_path / name)
    assert (tmp_path / name).read_text() == "a model"
