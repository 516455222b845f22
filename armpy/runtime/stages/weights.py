"""The constants that a session has put on its backends."""

from __future__ import annotations

import weakref

from armpy.backend import IBackend, ITensorHandle
from armpy.network import Tensor
from armpy.tensor import TensorInfo

#: The backend has a copy, so only tiny values, which many others may come from, stay on the host.
RETAINED_BYTES = 1 << 10


class WeightCache:
    """Constants on their backends, shared by content for as long as some plan uses them."""

    def __init__(self) -> None:
        self._handles: weakref.WeakValueDictionary[tuple[str, bytes, TensorInfo], ITensorHandle]
        self._handles = weakref.WeakValueDictionary()

    def handle_for(self, tensor: Tensor, backend: IBackend) -> ITensorHandle:
        assert tensor.constant is not None
        key = _key(tensor, backend)
        handle = self._handles.get(key)
        if handle is None:
            handle = backend.create_tensor_handle_factory().create_tensor_handle(tensor.info)
            handle.allocate()
            handle.copy_from(tensor.constant.computed(RETAINED_BYTES))
            self._handles[key] = handle
        return handle

    def add(self, tensor: Tensor, backend: IBackend, handle: ITensorHandle) -> None:
        """Enter a handle whose memory the caller fills with a constant before any run."""
        handle.version += 1
        self._handles[_key(tensor, backend)] = handle

    def clear(self) -> None:
        self._handles.clear()


def _key(tensor: Tensor, backend: IBackend) -> tuple[str, bytes, TensorInfo]:
    assert tensor.constant is not None
    return backend.id, tensor.constant.key, tensor.info
