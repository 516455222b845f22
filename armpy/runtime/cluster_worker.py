"""What a map leaves on a Dask cluster's workers and scheduler while it lasts. This imports Dask."""

from __future__ import annotations

import asyncio
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import attrs
from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from armpy.backend.processor_share import limit_processor_share
from armpy.errors import ArmpyError, InputError, LifecycleError
from armpy.runtime.call_queue import without_variables
from armpy.runtime.session import Session
from armpy.tensor import Array

#: How long the end of a map waits for a run in progress, which is freed when it ends in any case.
_SECONDS_FOR_CLOSING = 1


@attrs.frozen(eq=False, repr=False)
class Task:
    """A batch travels inside its task, so that the scheduler can send it to another worker."""

    key: str
    items: list[Any]

    def __call__(self) -> list[dict[str, Array] | ArmpyError]:
        worker = get_worker()
        runner: Any = worker.plugins[self.key]
        return [runner.result(item, worker.state.nthreads) for item in self.items]


class Runner(WorkerPlugin):
    """A worker's session for one map. Its first task builds it, and the map's end closes it.

    The scheduler keeps a plugin and hands it to every worker that joins, even after a death.
    """

    def __init__(self, pickled: bytes, prepare: Callable[[Any], Any] | None) -> None:
        self._pickled, self._prepare = pickled, prepare
        self._session: Session | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self._pickled, self._prepare)

    def result(self, item: Any, threads: int) -> dict[str, Array] | ArmpyError:
        if isinstance(item, ArmpyError):
            return item
        try:
            inputs = self._prepare(item) if self._prepare else item
        except ArmpyError as error:
            return without_variables(error)
        except Exception as error:  # the caller's function may raise anything on a bad item
            return InputError(f"cannot prepare the input: {type(error).__name__}: {error}")
        with self._lock:
            if not (pickled := self._pickled):
                return LifecycleError("the map has ended")
            if self._session is None:
                limit_processor_share(threads)
                self._session = pickle.loads(pickled)
            try:
                self._session.reset_state()
                return self._session.run(inputs)
            except ArmpyError as error:
                return without_variables(error)

    async def teardown(self, worker: object) -> None:
        self._pickled = b""
        closing = asyncio.get_running_loop().run_in_executor(None, self._close)
        await asyncio.wait([closing], timeout=_SECONDS_FOR_CLOSING)

    def _close(self) -> None:
        with self._lock:
            if self._session:
                self._session.close()
            self._session = None


class Janitor(SchedulerPlugin):
    """Takes a map's Runner off the cluster if its client dies, or leaves before the map ends."""

    def __init__(self, key: str, client: str) -> None:
        self._key, self._client = key, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.loop.add_callback(self._clear, scheduler)

    async def _clear(self, scheduler: Any) -> None:
        # A worker may die as it is told, and the Runner may never have arrived.
        with suppress(OSError, ValueError):
            scheduler.remove_plugin(self._key)
            await scheduler.unregister_worker_plugin(None, self._key)
