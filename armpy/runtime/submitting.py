"""Runs that the caller does not wait for."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from armpy.errors import LifecycleError
from armpy.runtime.processes import refuse_other_process


class RunFuture(Future[dict[str, Any]]):
    """The outputs of a submitted run: a concurrent future that asyncio can also await."""

    def __init__(self) -> None:
        super().__init__()
        self._owner = os.getpid()

    def result(self, timeout: float | None = None) -> dict[str, Any]:
        refuse_other_process(self._owner)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        refuse_other_process(self._owner)
        return super().exception(timeout)

    def __await__(self) -> Generator[Any, None, dict[str, Any]]:
        import asyncio  # slow to import, and whoever awaits has it already

        refuse_other_process(self._owner)
        return asyncio.wrap_future(self).__await__()


class RunQueue:
    """Takes runs in order on one thread, which starts with the first."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "armpy")
        self._thread: threading.Thread | None = None

    def submit(self, run: Callable[[], dict[str, Any]]) -> RunFuture:
        future = RunFuture()
        try:
            self._executor.submit(self._fulfil, future, run)
        except RuntimeError as error:
            raise LifecycleError(f"the session takes no more runs: {error}") from None
        return future

    def _fulfil(self, future: RunFuture, run: Callable[[], dict[str, Any]]) -> None:
        self._thread = threading.current_thread()
        if future.set_running_or_notify_cancel():
            try:
                outputs = run()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(outputs)

    def drain(self) -> None:
        """Take no more runs, and wait for the others unless a future's callback is asking."""
        self._executor.shutdown(wait=threading.current_thread() is not self._thread)
