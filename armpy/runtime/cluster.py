"""Maps a session over many inputs on a Dask cluster."""

from __future__ import annotations

import asyncio
import logging
import os
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Generic, TypeVar

import attrs

from armpy.errors import ArmpyError, BackendError, DeviceError, InputError
from armpy.runtime.session import Session
from armpy.tensor import Array

Name = TypeVar("Name")
Result = dict[str, Array] | ArmpyError

_BATCH_BYTES = 8_000_000  # Dask warns of tasks above 10 MB
_BATCHES_A_WORKER = 3  # one runs, one waits beside it, and one travels
_SECONDS_BETWEEN_HEAD_COUNTS = 0.5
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
    """Yield `(name, outputs)` for each `(name, inputs)`, in order, as Dask's workers run them.

    An input that fails has an ArmpyError in place of its outputs. `scheduler` is an address or a
    `distributed.Client`. `prepare` turns an item into the model's inputs on the worker. A task
    holds up to `batch_size` items, and each runs alone, from the model's initial state. If
    all workers have died and none joins for `rejoin_timeout` seconds, a DeviceError is raised.
    """
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}")
    if not rejoin_timeout >= 0:
        raise InputError(f"rejoin_timeout must be 0 seconds or more, not {rejoin_timeout}")
    pairs = inputs.items() if isinstance(inputs, Mapping) else inputs
    try:
        import distributed
    except ImportError:
        raise BackendError("a cluster needs Dask: pip install 'armpy[dask]'") from None

    # The scheduler keeps a plugin and hands it to every worker that joins, even after a death.
    class Plugin(distributed.WorkerPlugin):
        def __init__(self, runner: _Runner) -> None:
            self.runner = runner

    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, distributed.Client):
            try:
                # A Client that fails on a malformed address holds up the exit for a minute.
                distributed.comm.get_address_host_port(scheduler)
                client = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
            except (OSError, ValueError, TypeError) as error:
                raise BackendError(f"cannot reach the scheduler {scheduler}: {error}") from None
        window: _Window[Name] = _Window(client, rejoin_timeout)
        stack.callback(window.close)
        window.open(Plugin(_Runner(pickle.dumps(session), prepare)))
        for names, items in _batches(pairs, batch_size):
            window.add(names, items)
            while window.is_overfull():
                yield from window.pop()
        while window.batches:
            yield from window.pop()


class _Window(Generic[Name]):
    """The batches in flight, oldest first."""

    def __init__(self, client: Any, rejoin_timeout: float) -> None:
        self._client, self._rejoin_timeout = client, rejoin_timeout
        self._key = f"armpy-{uuid.uuid4().hex}"
        self._had_workers = False
        self.batches: deque[tuple[list[Name], list[Any], Any]] = deque()

    def open(self, plugin: Any) -> None:
        with self._connected():
            self._client.register_plugin(plugin, name=self._key)
        if not self._count_workers():
            _log.warning("the cluster has no worker; waiting for one to join")

    def close(self) -> None:
        self.batches.clear()  # Dask drops the tasks whose futures are gone
        if self._client.status == "running":
            # A worker may die as it is told, and the plugin may never have arrived.
            with suppress(OSError, ValueError):
                self._client.unregister_worker_plugin(self._key)

    def add(self, names: list[Name], items: list[Any]) -> None:
        self.batches.append((names, items, self._submit(items)))

    def is_overfull(self) -> bool:
        return len(self.batches) > _BATCHES_A_WORKER * max(self._count_workers(), 1)

    def pop(self) -> Iterator[tuple[Name, Result]]:
        names, items, future = self.batches.popleft()
        if (results := self._results(future, names[0])) is not None:
            yield from zip(names, results, strict=True)
            return
        # Dask blames every task that a dead worker held, so each suspect runs with no other.
        for *_, later in self.batches:
            self._results(later, names[0])
        for name, item in zip(names, items, strict=True):
            results = self._results(self._submit([item]), name)
            yield name, results[0] if results else DeviceError("every worker that ran it died")

    def _submit(self, items: list[Any]) -> Any:
        with self._connected():
            return self._client.submit(_Task(self._key, items), key=f"armpy-{uuid.uuid4().hex}")

    def _count_workers(self) -> int:
        with self._connected():
            count = len(self._client.nthreads())
        self._had_workers |= count > 0
        return count

    def _results(self, future: Any, first: Name) -> list[Result] | None:
        """Wait for a task. The result is None if Dask gives up on it because workers die."""
        from distributed import KilledWorker

        async def fetch() -> list[Result]:
            return list(await future)

        # A time limit on Dask's own `result` would break off a slow transfer again and again.
        with self._connected():
            fetching = asyncio.run_coroutine_threadsafe(fetch(), self._client.loop.asyncio_loop)
        try:
            last_seen = time.monotonic()
            while not wait([fetching], _SECONDS_BETWEEN_HEAD_COUNTS).done:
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
    """A copy and its size in bytes, because the caller may fill one array again and again."""
    buffers: list[pickle.PickleBuffer] = []
    try:
        frame = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        return InputError(f"the input cannot be sent to a worker: {error}"), 0
    copies = [bytearray(buffer.raw()) for buffer in buffers]
    return pickle.loads(frame, buffers=copies), len(frame) + sum(map(len, copies))


@attrs.frozen(eq=False, repr=False)
class _Task:
    """A batch travels inside its task, so that the scheduler can send it to another worker."""

    key: str
    items: list[Any]

    def __call__(self) -> list[Result]:
        from distributed import get_worker

        worker = get_worker()
        plugin: Any = worker.plugins[self.key]
        return plugin.runner.run(self.items, worker.state.nthreads)


class _Runner:
    """A worker's one session, which its first task builds."""

    def __init__(self, pickled: bytes, prepare: Callable[[Any], Any] | None) -> None:
        self._pickled, self._prepare = pickled, prepare
        self._session: Session | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Runner, (self._pickled, self._prepare)

    def run(self, items: list[Any], threads: int) -> list[Result]:
        with self._lock:
            if self._session is None:
                _keep_to_share(threads)
                self._session = pickle.loads(self._pickled)
            session = self._session
        return [self._result(session, item) for item in items]

    def _result(self, session: Session, item: Any) -> Result:
        if isinstance(item, ArmpyError):
            return item
        try:
            inputs = self._prepare(item) if self._prepare else item
        except ArmpyError as error:
            return error
        except Exception as error:  # the caller's function may raise anything on a bad item
            return InputError(f"cannot prepare the input: {type(error).__name__}: {error}")
        try:
            with self._lock:
                session.reset_state()
                return session.run(inputs)
        except ArmpyError as error:
            return error


def _keep_to_share(threads: int) -> None:
    """Workers on one machine would each pin a spinning PoCL thread to every processor."""
    if threads < (os.cpu_count() or 1):
        os.environ.setdefault("POCL_AFFINITY", "0")
        for name in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"):
            os.environ.setdefault(name, str(threads))
