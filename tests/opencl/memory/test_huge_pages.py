import gc
import weakref

import numpy as np
import pytest

import armpy
from armpy_opencl.memory import huge_pages

MEBIBYTE = 1 << 20


@pytest.fixture
def allocated(gpu, monkeypatch):
    """Makes a handle of so many bytes, on a backend whose slabs hold 8 MiB."""
    if not gpu.device.target.runs_on_host:
        pytest.skip("the device's buffers are not the host's memory")
    monkeypatch.setattr(huge_pages, "_SLAB_BYTES", 8 * MEBIBYTE)
    factory = gpu.create_tensor_handle_factory()

    def allocated(nbytes, constant=True):
        info = armpy.TensorInfo((nbytes,), "uint8", constant=constant)
        handle = factory.create_tensor_handle(info)
        handle.allocate()
        return handle

    return allocated


def test_only_the_large_constants_of_a_large_model_share_a_slab(gpu, allocated):
    early, first, second = (allocated(3 * MEBIBYTE + 1) for _ in range(3))
    small, computed = allocated(100), allocated(MEBIBYTE, constant=False)
    overflow, oversized = allocated(3 * MEBIBYTE), allocated(9 * MEBIBYTE)
    handles = [early, first, second, small, computed, overflow, oversized]
    assert first.root == second.root
    assert len({each.root for each in handles}) == len(handles) - 1
    for number, handle in enumerate(handles):
        handle.copy_from(np.full(handle.info.shape, number, np.uint8))
    gpu.create_tensor_handle_factory().huge_pages.trim()
    assert [np.unique(each.to_numpy()).tolist() for each in handles] == [[n] for n in range(7)]


def test_a_slab_goes_with_its_last_constant(allocated):
    first, second = allocated(5 * MEBIBYTE), allocated(MEBIBYTE)
    slab = weakref.ref(first._slab)
    del first
    gc.collect()
    assert slab() is second._slab
    del second
    gc.collect()
    assert slab() is None
