from importlib.metadata import EntryPoint

import numpy as np

import armpy
from armpy import TensorInfo
from armpy.backend import registry
from armpy.errors import BackendError
from armpy_opencl.schedule.choices import problem_key
from support.opencl_launches import VALUES, run_scale


def test_every_device_computes_or_says_why_not(gpu):
    for line in gpu.list_devices():
        try:
            chosen = armpy.get_backend(gpu.id, {"device": line.split()[0]})
        except BackendError as error:
            assert "Portable Computing Language" not in line, error
        else:
            np.testing.assert_array_equal(run_scale(chosen).to_numpy(), VALUES * 2 + 3)


def test_an_outside_backend_that_fails_to_import_spares_the_others(gpu, monkeypatch, caplog):
    point = EntryPoint("Broken", "no_such_package:Backend", registry.ENTRY_POINT_GROUP)
    monkeypatch.setitem(registry._entries(), "broken", registry._Entry(point.name, point.load))
    assert registry.choose_backends(None)[0].id == gpu.id
    assert "Broken failed to load: ModuleNotFoundError" in caplog.text


def test_a_forced_choice_reaches_the_plan_and_leaves_the_backend_as_it_is(opencl):
    backend = armpy.get_backend(opencl, {"schedule": "gpu"})
    network, layer = armpy.Network(), armpy.layers.BatchMatMulDescriptor()
    x = network.add_input("x", TensorInfo((13, 36)))
    weights = network.add_constant(np.ones((36, 12), np.float32))
    network.add_output("y", x.apply(layer, weights))
    default, other, *_ = backend.scheduler.candidates(layer, [x.info, weights.info])

    def planned(chosen):
        return armpy.optimize(network, chosen).stages[0].network.layers[-1].descriptor.choice

    assert planned(backend.forcing({problem_key(layer, [x.info, weights.info]): other})) == other
    assert planned(backend) == default
