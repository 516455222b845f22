"""Large inputs that the single launch reads in the caller's own arrays."""

import mmap
import weakref

import numpy as np
import pytest

import armpy
from armpy_opencl.memory.host_memory import _SharedHandle


@pytest.fixture
def session(opencl):
    """`x` is read by many launches, also through a view. `echo` comes back as a view."""
    if not armpy.get_backend(opencl).device.target.runs_on_host:
        pytest.skip("the device has no single launch")
    network = armpy.Network()
    rows = network.sizes.add_size("rows", 4)
    x, echo = (network.add_input(name, armpy.TensorInfo((rows, 64))) for name in ("x", "echo"))
    y = x.reshape(2 * rows, 32)[::-1].reshape(rows, 64)
    for _ in range(6):
        y = (y + x)[::-1]
    network.add_output("y", y + echo)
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
        outputs = session.run({"x": x, "echo": echo})
        expected = x.reshape(-1, 32)[::-1].reshape(x.shape) + 3 * x + 3 * x[::-1] + echo
        np.testing.assert_array_equal(outputs["y"], expected)
        np.testing.assert_array_equal(outputs["flat"], echo.ravel())
        assert len(written) == 2 - is_borrowed
        gone = weakref.ref(x)
        del x
        assert gone() is None
