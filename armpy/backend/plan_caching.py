"""What a backend adds to the contract so that its plans can be kept on disk."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from armpy.backend.handles import ITensorHandle
from armpy.network import Network
from armpy.tensor import Array, TensorInfo


@runtime_checkable
class CachesPlans(Protocol):
    """A plan is cached only if all of the session's backends are like this."""

    def plan_key(self, example: Sequence[int]) -> str | None:
        """All that decides the backend's part in a plan, or None if that cannot be told.

        `example` has the free sizes of the request. It matters only if it chooses among kernels.
        """

    def decisions(self) -> Any:
        """What planning has left in the backend for later plans, in a form that can be pickled."""

    def adopt(self, decisions: Any) -> bool:
        """Go on as if it had made those decisions. False means that they no longer hold."""

    def expect(self, stage: Network) -> None:
        """Get ready to load a stage that an earlier process has optimised."""

    def allocate_on_host(
        self, infos: Sequence[TensorInfo]
    ) -> Sequence[tuple[ITensorHandle, Array]] | None:
        """New handles, and their bytes for the caller to fill. None if the host cannot do that.

        They may be filled while a stage loads, so no workload may read them before it runs.
        """

    def borrow_weights(self, info: TensorInfo, memory: Array) -> ITensorHandle | None:
        """A handle that reads a constant where it lies, or None if the backend cannot do that.

        `memory` holds bytes. It starts on a page, and has a page to spare after the constant.
        """
