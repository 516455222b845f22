import numpy as np
import pytest

import armpy
from armpy import LifecycleError, QueueDescriptor, TensorInfo, layers
from support.backends import Remote

SUBTRACT = layers.ElementwiseBinaryDescriptor("sub")


def create(backend, *infos):
    backend = armpy.get_backend(backend)
    return backend.create_workload_factory(), *map(
        backend.create_tensor_handle_factory().create_tensor_handle, infos
    )


def test_each_step_out_of_order_names_the_missing_one(backend):
    info = TensorInfo((2,))
    factory, x, weights, out = create(backend, info, TensorInfo((2,), constant=True), info)
    workload = factory.create_workload(QueueDescriptor(SUBTRACT, [x, weights], [out]))

    def needs(step, *actions):
        for action in actions:
            with pytest.raises(LifecycleError, match=rf"call {step}\(\)"):
                action()

    configure = workload.post_allocation_configure
    needs("allocate", lambda: x.copy_from([1, 2]), out.to_numpy, configure, workload.execute)
    for handle in (x, weights, out):
        handle.allocate()
    needs("copy_from", configure)
    weights.copy_from([1, 1])
    needs("post_allocation_configure", workload.execute)
    configure()
    needs("copy_from", workload.execute)
    x.copy_from([5, 7])
    needs("execute", out.to_numpy)
    workload.execute()
    assert out.to_numpy().tolist() == [4, 6]
    weights.copy_from([2, 2])
    needs("post_allocation_configure", workload.execute)
    configure()
    workload.execute()
    assert out.to_numpy().tolist() == [3, 5]


def test_handles_that_do_not_fit_are_refused():
    factory, x, out = create("CpuRef", TensorInfo((2,)), TensorInfo((3,)))
    with pytest.raises(armpy.InvalidLayerError, match=r"output 0 is float32\[3\]"):
        factory.create_workload(QueueDescriptor(SUBTRACT, [x, x], [out]))
    with pytest.raises(armpy.BackendError, match="its own create_tensor_handle_factory"):
        Remote().create_workload(QueueDescriptor(layers.SoftmaxDescriptor(), [x], [x]))


def test_a_layer_may_write_over_its_input():
    factory, x = create("CpuRef", TensorInfo((2, 2)))
    layer = layers.TransposeDescriptor((1, 0))
    workload = factory.create_workload(QueueDescriptor(layer, [x], [x]))
    x.allocate()
    x.copy_from([[1, 2], [3, 4]])
    workload.post_allocation_configure()
    workload.execute()
    assert x.to_numpy().tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("values", "message"),
    [([1], "has shape"), ([0.5, 1], "float64"), ([1, 128], "cannot hold"), ([1, []], "not an")],
)
def test_a_copy_loses_nothing(values, message):
    _, x = create("CpuRef", TensorInfo((2,), "int8"))
    x.allocate()
    with pytest.raises(armpy.InputError, match=message):
        x.copy_from(values)


def test_run_layer_takes_the_first_backend_that_supports_the_layer():
    remote = Remote()
    choice = [remote, "CpuRef"]
    assert armpy.run_layer(SUBTRACT, np.int8([3]), np.int8([1]), backend=choice).tolist() == [2]
    assert not remote.copies
    assert armpy.run_layer(layers.SoftmaxDescriptor(), [0.0], backend=choice).tolist() == [1]
    assert remote.copies == ["in", "out"]
    with pytest.raises(armpy.UnsupportedError, match="Remote cannot run ElementwiseBinary"):
        armpy.run_layer(SUBTRACT, [1], [1], backend=remote)
