"""Large inputs and outputs that the single launch uses in the caller's own arrays."""

import mmap
import weakref

import numpy as np
import pytest

import armpy
from armpy.runtime import loaded_network
from armpy_opencl.memory.host_memory import _SharedHandle


@pytest.fixture
def session(opencl, monkeypatch):
    """`x` is read by many launches, also through a view. `echo` comes back as a view."""
    if not armpy.get_backend(opencl).device.target.runs_on_host:
        pytest.skip("the device has no single launch")
    monkeypatch.setattr(loaded_network, "_LEAST_BORROWED_BYTES", 1 << 16)
    network = armpy.Network()
    rows = network.sizes.add_size("rows", 4)
    x, echo = (network.add_input(name, armpy.TensorInfo((rows, 64))) for name in ("x", "echo"))
    y = x.reshape(2 * rows, 32)[::-1].reshape(rows, 64)
    for _ in range(6):
        y = (y + x)[::-1]
    order = network.add_input("order", armpy.TensorInfo((rows,), "int32"))
    y = (y + echo).take(order)
    network.add_output("y", y)
    network.add_output("same", y)
    network.add_output("sum", y.sum())
    network.add_output("flat", echo.reshape(64 * rows))
    return armpy.load(network, opencl)


def placed(rows, past_page):
    """Random values in an array that ends so many bytes after the end of a page."""
    nbytes = rows * 256
    pages = np.frombuffer(mmap.mmap(-1, nbytes + 2 * mmap.PAGESIZE), np.uint8)
    start = (past_page - nbytes) % mmap.PAGESIZE
    array = pages[start : start + nbytes].view(np.float32).reshape(rows, 64)
    array[...] = np.random.default_rng(rows + past_page).integers(-9, 9, array.shape)
    return array


def test_only_large_arrays_with_slack_on_their_page_are_borrowed(session, monkeypatch):
    written, write = [], _SharedHandle.write
    monkeypatch.setattr(_SharedHandle, "write", lambda x, y: (written.append(id(y)), write(x, y)))
    for rows, past_page, is_borrowed in [
        (300, 16, True),
        (300, 0, False),
        (300, 64, True),
        (300, -128, False),
        (300, 4, False),
        (900, 16, True),
        (8, 16, False),
    ]:
        x, echo = placed(rows, past_page), placed(rows, 32)
        written.clear()
        outputs = session.run({"x": x, "echo": echo, "order": np.arange(rows)})
        expected = x.reshape(-1, 32)[::-1].reshape(x.shape) + 3 * x + 3 * x[::-1] + echo
        np.testing.assert_array_equal(outputs["y"], expected)
        np.testing.assert_array_equal(outputs["flat"], echo.ravel())
        assert len(written) == 3 - is_borrowed
        gone = weakref.ref(x)
        del x
        assert gone() is None


def test_outputs_belong_to_the_caller_and_faults_are_reported(session, monkeypatch):
    copied, read = [], _SharedHandle.read
    monkeypatch.setattr(_SharedHandle, "read", lambda x: (copied.append(x.info.shape), read(x))[1])
    runs, in_place, sizes = [], 0, range(300, 308)
    for rows in sizes:
        x = np.full((rows, 64), rows, np.float32)
        with pytest.raises(armpy.InputError, match="out of range"):
            session.run({"x": x, "echo": x, "order": np.arange(rows) + 1}, outputs=["y"])
        copied.clear()
        runs.append(session.run({"x": x, "echo": x, "order": np.arange(rows)}))
        in_place += (rows, 64) not in copied
    assert in_place  # not all, since an array may end too near the end of a page
    for rows, outputs in zip(sizes, runs, strict=True):
        assert (outputs["y"] == 8 * rows).all() and outputs["sum"] == 8 * 64 * rows**2
        outputs["y"][...] = 0
        assert (outputs["same"] == 8 * rows).all()
