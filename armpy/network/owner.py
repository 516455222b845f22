"""The link from tensors back to their network."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

from armpy.errors import LifecycleError

Owned = TypeVar("Owned")


class Owner(Generic[Owned]):
    """How all the tensors of one network reach it.

    A network holds its tensors, so a strong link back closes a cycle, and the weights then stay
    until the garbage collector runs. The link is strong only while the network is pinned.
    """

    __slots__ = ("_pin", "_reference")

    def __init__(self, network: Owned, pinned: bool = True) -> None:
        self._reference = weakref.ref(network)
        self._pin = network if pinned else None

    def __getstate__(self) -> tuple[Owned, bool]:
        return self.network(), self._pin is not None

    def __setstate__(self, state: tuple[Owned, bool]) -> None:
        Owner.__init__(self, *state)

    def network(self) -> Owned:
        if (network := self._reference()) is None:
            raise LifecycleError(
                "the tensor's network has been freed; keep the Network in a variable "
                "to use its tensors after it has been loaded or planned"
            )
        return network

    def unpin(self) -> None:
        self._pin = None
