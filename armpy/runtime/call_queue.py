"""The order of a session's calls, and the runs that the caller does not wait for."""

from __future__ import annotations

import functools
import os
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from armpy.errors import ArmpyError, LifecycleError
from armpy.runtime.forking import refuse_other_process

Result = TypeVar("Result")

#: Tells a queue's two threads from all others: one has the attribute `runs`, one `calls_back`.
_thread = threading.local()


class RunFuture(Future[dict[str, Any]]):
    """The outputs of a submitted run: a concurrent future that asyncio can also await."""

    def __init__(self, callbacks: ThreadPoolExecutor) -> None:
        super().__init__()
        self._owner, self._callbacks = os.getpid(), callbacks

    def result(self, timeout: float | None = None) -> dict[str, Any]:
        refuse_other_process(self._owner)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        refuse_other_process(self._owner)
        return super().exception(timeout)

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        super().add_done_callback(lambda done: done._call_back(fn))  # type: ignore[attr-defined]

    def _call_back(self, callback: Callable[[Any], object]) -> None:
        """A callback may wait for later runs, so it must not hold up the thread that does them."""
        call = functools.partial(super().add_done_callback, callback)  # at once, logging errors
        if not hasattr(_thread, "runs"):
            return call()
        try:
            self._callbacks.submit(call)
        except RuntimeError:  # executors take no work once Python has begun to exit
            threading.Thread(target=call).start()

    def __await__(self) -> Generator[Any, None, dict[str, Any]]:
        import asyncio  # slow to import, and whoever awaits has it already

        refuse_other_process(self._owner)
        return asyncio.wrap_future(self).__await__()


class CallQueue:
    """Lets calls take effect one at a time, in the order in which they were made."""

    def __init__(self) -> None:
        #: A lock for each unfinished call, oldest first, which is held until the call has left.
        self._line: deque[threading.Lock] = deque()
        self._submitting = threading.Lock()
        #: For the runs and for the callbacks. Most sessions never need them.
        self._threads: tuple[ThreadPoolExecutor, ThreadPoolExecutor] | None = None
        self._drained = False

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Wait for the earlier calls, and then make this one on the caller's thread."""
        line, turn = self._line, threading.Lock()
        with turn:
            try:
                line.append(turn)
                if line[0] is not turn:
                    _wait_for(turn, line)
                return function(*arguments)
            finally:
                line.remove(turn)

    def submit(self, run: Callable[[], dict[str, Any]]) -> RunFuture:
        """Take a place in the line for a run on the queue's thread."""
        line, turn = self._line, threading.Lock()

        def leave(_: object) -> None:
            line.remove(turn)
            turn.release()

        with self._submitting:  # the thread must meet the runs in the line's order
            if self._drained:
                raise LifecycleError("the session is being closed, and takes no more runs")
            self._threads = self._threads or (_one_thread("runs"), _one_thread("calls_back"))
            runs, callbacks = self._threads
            future = RunFuture(callbacks)
            turn.acquire()
            Future.add_done_callback(future, leave)  # on whichever thread finishes or cancels it
            try:
                line.append(turn)
                runs.submit(_fulfil, future, run, turn, line)
            except BaseException as error:
                future.cancel()
                if isinstance(error, RuntimeError):
                    raise LifecycleError(f"the session takes no more runs: {error}") from None
                raise
        return future

    def drain(self) -> None:
        """Take no more runs, and wait for those that were submitted.

        Their callbacks are waited for too, unless it is one of them that calls this.
        """
        with self._submitting:
            self._drained = True
        if self._threads:
            runs, callbacks = self._threads
            runs.shutdown()
            callbacks.shutdown(wait=not hasattr(_thread, "calls_back"))


def _one_thread(role: str) -> ThreadPoolExecutor:
    """An executor whose one thread is marked with `role`. The thread starts with the first task."""
    return ThreadPoolExecutor(1, "armpy", setattr, (_thread, role, True))


def _wait_for(turn: threading.Lock, line: deque[threading.Lock]) -> None:
    while (first := line[0]) is not turn:
        with first:
            pass


def _fulfil(
    future: RunFuture,
    run: Callable[[], dict[str, Any]],
    turn: threading.Lock,
    line: deque[threading.Lock],
) -> None:
    if future.set_running_or_notify_cancel():
        _wait_for(turn, line)
        try:
            outputs = run()
        except BaseException as error:
            future.set_exception(without_variables(error))
        else:
            future.set_result(outputs)


Error = TypeVar("Error", bound=BaseException)


def without_variables(error: Error) -> Error:
    """Clear an error's traceback of local variables, which would keep a model's weights alive.

    An ArmpyError explains itself, so it loses the whole traceback. Any other keeps the lines.
    """
    chain: list[BaseException] = [error]
    for each in chain:
        traceback.clear_frames(each.__traceback__)
        if isinstance(error, ArmpyError):
            each.__traceback__ = None
        chain += [x for x in (each.__cause__, each.__context__) if x and x not in chain]
    return error
