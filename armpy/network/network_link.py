"""The link from tensors back to their network."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

from armpy.errors import LifecycleError

NetworkType = TypeVar("NetworkType")


class NetworkLink(Generic[NetworkType]):
    """The one link through which all the tensors of a network reach it.

    A network holds its tensors, so a strong link back makes a cycle, and the weights then stay in
    memory until the garbage collector runs. The link is therefore strong ("pinned") only while the
    network is being built.
    """

    __slots__ = ("_pin", "_reference")

    def __init__(self, network: NetworkType, pinned: bool = True) -> None:
        self._reference = weakref.ref(network)
        self._pin = network if pinned else None

    def __getstate__(self) -> tuple[NetworkType, bool]:
        return self.network(), self._pin is not None

    def __setstate__(self, state: tuple[NetworkType, bool]) -> None:
        NetworkLink.__init__(self, *state)

    def network(self) -> NetworkType:
        if (network := self._reference()) is None:
            raise LifecycleError(
                "the tensor's network has been freed; keep the Network in a variable "
                "to use its tensors after it has been loaded or planned"
            )
        return network

    def unpin(self) -> None:
        self._pin = None
