"""Maps a session over many inputs on a Dask cluster."""

from __future__ import annotations

import logging
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from armpy.errors import ArmpyError, BackendError, DeviceError, InputError
from armpy.runtime.session import Session
from armpy.tensor import Array

if TYPE_CHECKING:
    from armpy.runtime.cluster_worker import Runner

Name = TypeVar("Name")
Result = dict[str, Array] | ArmpyError

_BATCH_BYTES = 8_000_000  # Dask warns of tasks above 10 MB
_BATCHES_PER_WORKER = 3  # one runs, one waits beside it, and one travels
_SECONDS_BETWEEN_WORKER_COUNTS = 0.5
_log = logging.getLogger("armpy")


def map_on_cluster(
    session: Session,
    inputs: Mapping[Name, Any] | Iterable[tuple[Name, Any]],
    scheduler: Any,
    *,
    prepare: Callable[[Any], Any] | None = None,
    batch_size: int = 16,
    rejoin_timeout: float = 60,
) -> Iterator[tuple[Name, Result]]:
    """Run a session on many inputs, shared out among the workers of a Dask cluster.

    Each item runs by itself, from the model's initial state. The inputs are read only a few batches
    ahead, so they may be an endless stream. Errors of the cluster are raised while iterating.

    Args:
        session: The session that each worker copies. It may be closed once this call returns.
        inputs: A dict or a stream of `(name, item)` pairs. An item is what `Session.run` takes, or
            what `prepare` does. A name is anything that identifies the item to the caller.
        scheduler: The scheduler's address, or a `distributed.Client`.
        prepare: A function that turns an item into the model's inputs, on the worker.
        batch_size: The most items that one of Dask's tasks holds.
        rejoin_timeout: How many seconds to wait for a new worker after all have died.

    Returns:
        A `(name, outputs)` pair for each item, in order. An item that fails has an `ArmpyError` in
            place of its outputs.

    Raises:
        InputError: `batch_size` is below 1, or `rejoin_timeout` is negative.
        LifecycleError: The session is closed.
        BackendError: Dask is not installed, or the scheduler cannot be reached or is lost.
        DeviceError: All workers have died, and none has joined in time.
    """
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}")
    if not rejoin_timeout >= 0:
        raise InputError(f"rejoin_timeout must be 0 seconds or more, not {rejoin_timeout}")
    pairs = inputs.items() if isinstance(inputs, Mapping) else inputs
    try:
        from armpy.runtime.cluster_worker import Runner
    except ImportError:
        raise BackendError("a cluster needs Dask: pip install 'armpy[dask]'") from None
    # The session is pickled by this call, so the caller may close it before reading the results.
    runner = Runner(pickle.dumps(session), prepare)
    return _map(runner, _batches(pairs, batch_size), scheduler, rejoin_timeout)


def _map(
    runner: Runner,
    batches: Iterable[tuple[list[Name], list[Any]]],
    scheduler: Any,
    rejoin_timeout: float,
) -> Iterator[tuple[Name, Result]]:
    import distributed

    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, distributed.Client):
            try:
                # A Client that fails on a malformed address holds up the exit for a minute.
                distributed.comm.get_address_host_port(scheduler)
                client = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
            except (OSError, ValueError, TypeError) as error:
                raise BackendError(f"cannot reach the scheduler {scheduler}: {error}") from None
        in_flight: _BatchesInFlight[Name] = _BatchesInFlight(client, rejoin_timeout)
        stack.callback(in_flight.close)
        in_flight.open(runner)
        for names, items in batches:
            in_flight.add(names, items)
            while in_flight.is_overfull():
                yield from in_flight.pop()
        while in_flight.batches:
            yield from in_flight.pop()


class _BatchesInFlight(Generic[Name]):
    """The batches in flight, oldest first."""

    def __init__(self, client: Any, rejoin_timeout: float) -> None:
        self._client, self._rejoin_timeout = client, rejoin_timeout
        self._key = f"armpy-{uuid.uuid4().hex}"
        self._had_workers = False
        self.batches: deque[tuple[list[Name], list[Any], Any]] = deque()

    def open(self, runner: Runner) -> None:
        from armpy.runtime.cluster_worker import Janitor

        with self._connected():
            self._client.register_plugin(Janitor(self._key, self._client.id), name=self._key)
            self._client.register_plugin(runner, name=self._key)
        if not self._count_workers():
            _log.warning("the cluster has no worker; waiting for one to join")

    def close(self) -> None:
        self.batches.clear()  # Dask drops the tasks whose futures are gone
        if self._client.status == "running":
            # A worker may die as it is told, and a plugin may never have arrived.
            with suppress(OSError, ValueError):
                self._client.unregister_worker_plugin(self._key)
            with suppress(OSError, ValueError):
                self._client.unregister_scheduler_plugin(self._key)

    def add(self, names: list[Name], items: list[Any]) -> None:
        self.batches.append((names, items, self._submit(items)))

    def is_overfull(self) -> bool:
        return len(self.batches) > _BATCHES_PER_WORKER * max(self._count_workers(), 1)

    def pop(self) -> Iterator[tuple[Name, Result]]:
        names, items, future = self.batches.popleft()
        if (results := self._results(future, names[0])) is not None:
            yield from zip(names, results, strict=True)
            return
        # When a worker dies, Dask blames every task that it held. To find the item at fault, wait
        # until the cluster is idle, and then run this batch's items one at a time.
        for *_, later in self.batches:
            self._results(later, names[0])
        for name, item in zip(names, items, strict=True):
            results = self._results(self._submit([item]), name)
            yield name, results[0] if results else DeviceError("every worker that ran it died")

    def _submit(self, items: list[Any]) -> Any:
        from armpy.runtime.cluster_worker import Task

        with self._connected():
            return self._client.submit(Task(self._key, items), key=f"armpy-{uuid.uuid4().hex}")

    def _count_workers(self) -> int:
        with self._connected():
            count = len(self._client.nthreads())
        self._had_workers |= count > 0
        return count

    def _results(self, future: Any, first: Name) -> list[Result] | None:
        """Wait for a task. The result is None if Dask gives up on it because workers die."""
        import asyncio  # every process would pay 3 MB for it

        from distributed import KilledWorker

        async def fetch() -> list[Result]:
            return list(await future)

        # A time limit on Dask's own `result` would break off a slow transfer again and again.
        with self._connected():
            fetching = asyncio.run_coroutine_threadsafe(fetch(), self._client.loop.asyncio_loop)
        try:
            last_seen = time.monotonic()
            while not wait([fetching], _SECONDS_BETWEEN_WORKER_COUNTS).done:
                if self._count_workers() or not self._had_workers:
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > self._rejoin_timeout:
                    raise DeviceError(
                        f"all workers have died and none has joined for {self._rejoin_timeout:g} "
                        f"s; the first input without a result is {first!r}"
                    )
            with self._connected():
                return fetching.result()
        except KilledWorker:
            return None
        finally:
            fetching.cancel()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError(f"the client is {self._client.status}")
            yield
        except (OSError, CancelledError) as error:
            raise BackendError(f"lost the connection to the cluster: {error}") from None


def _batches(
    pairs: Iterable[tuple[Name, Any]], most: int
) -> Iterator[tuple[list[Name], list[Any]]]:
    names: list[Name] = []
    items: list[Any] = []
    total = 0
    for name, given in pairs:
        item, size = _snapshot(given)
        if items and (len(items) == most or total + size > _BATCH_BYTES):
            yield names, items
            names, items, total = [], [], 0
        names.append(name)
        items.append(item)
        total += size
    if items:
        yield names, items


def _snapshot(item: Any) -> tuple[Any, int]:
    """Copy an item, as the caller may reuse its array for the next. Also gives its bytes."""
    buffers: list[pickle.PickleBuffer] = []
    try:
        frame = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        return InputError(f"the input cannot be sent to a worker: {error}"), 0
    copies = [bytearray(buffer.raw()) for buffer in buffers]
    return pickle.loads(frame, buffers=copies), len(frame) + sum(map(len, copies))
