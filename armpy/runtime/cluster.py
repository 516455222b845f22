"""Maps a session over many inputs on a Dask cluster."""

from __future__ import annotations

import logging
import os
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, TypeVar

import attrs

from armpy.errors import ArmpyError, BackendError, DeviceError, InputError
from armpy.runtime.session import Session
from armpy.tensor import Array

Name = TypeVar("Name")
Result = dict[str, Array] | ArmpyError

_BATCH_BYTES = 8_000_000  # Dask warns of tasks above 10 MB
_BATCHES_A_WORKER = 3  # one runs, one waits beside it, and one travels
_progress = logging.getLogger("armpy.progress")


def map_on_cluster(
    session: Session,
    inputs: Mapping[Name, Any] | Iterable[tuple[Name, Any]],
    scheduler: Any,
    *,
    prepare: Callable[[Any], Any] | None = None,
    batch_size: int = 16,
) -> Iterator[tuple[Name, Result]]:
    """Yield `(name, outputs)` for each `(name, inputs)`, in order, as Dask's workers run them.

    An input that fails has an ArmpyError in place of its outputs. `scheduler` is an address or a
    `distributed.Client`. `prepare` turns an item into the model's inputs on the worker. A task
    holds up to `batch_size` items, and each runs alone, from the model's initial state.
    """
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}")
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
        key = f"armpy-{uuid.uuid4().hex}"
        client.register_plugin(Plugin(_Runner(pickle.dumps(session), prepare)), name=key)
        stack.callback(lambda: client.status == "running" and client.unregister_worker_plugin(key))
        window: deque[tuple[list[Name], _Task, Any]] = deque()
        stack.callback(window.clear)  # Dask drops the tasks whose futures are gone
        for names, items in _batches(pairs, batch_size):
            if not (workers := len(client.nthreads())):
                _progress.info("waiting for a worker to join the cluster")
            task = _Task(key, items)
            window.append((names, task, task.submit(client)))
            while len(window) > _BATCHES_A_WORKER * max(workers, 1):
                yield from _collected(client, *window.popleft())
        while window:
            yield from _collected(client, *window.popleft())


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


def _collected(
    client: Any, names: list[Name], task: _Task, future: Any
) -> Iterator[tuple[Name, Result]]:
    from distributed import KilledWorker

    try:
        results = future.result()
    except KilledWorker:
        if len(names) == 1:
            yield names[0], DeviceError("every worker that ran this input died")
            return
        for name, item in zip(names, task.items, strict=True):  # to find the one at fault
            alone = _Task(task.key, [item])
            yield from _collected(client, [name], alone, alone.submit(client))
    else:
        yield from zip(names, results, strict=True)


@attrs.frozen(eq=False, repr=False)
class _Task:
    """A batch travels inside its task, so that the scheduler can send it to another worker."""

    key: str
    items: list[Any]

    def submit(self, client: Any) -> Any:
        return client.submit(self, key=f"armpy-{uuid.uuid4().hex}")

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
