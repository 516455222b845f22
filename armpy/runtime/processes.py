"""What becomes of sessions in other processes: a pickled one is rebuilt, a forked one refused."""

from __future__ import annotations

import os
import pickle
import threading
import weakref
from collections import deque
from typing import TYPE_CHECKING

from armpy.errors import LifecycleError
from armpy.runtime.engine import BackendSettings, Engine

if TYPE_CHECKING:
    from armpy.runtime.session import Session

#: Every session of this process.
sessions: weakref.WeakSet[Session] = weakref.WeakSet()

_restored: weakref.WeakValueDictionary[bytes, Engine] = weakref.WeakValueDictionary()
#: A worker drops its session after each task, so the latest few engines are kept for the next.
_recent: deque[Engine] = deque(maxlen=4)
_restoring = threading.Lock()
#: What a child got from its parent. Freeing device memory there could wait for ever.
_inherited: list[object] = []


def restore(kind: type[Session], token: bytes, model: bytes, backends: BackendSettings) -> Session:
    """A new session on this process's one engine for the session that `token` names."""
    with _restoring:
        if (engine := _restored.get(token)) is None:
            engine = _restored[token] = Engine(pickle.loads(model), backends)
        if engine in _recent:
            _recent.remove(engine)
        _recent.append(engine)
    session = kind.__new__(kind)
    session._attach(engine, token)
    return session


def forget(engine: Engine) -> None:
    """Let an engine go with the last session that uses it."""
    with _restoring:
        if engine in _recent:
            _recent.remove(engine)


FORKED = (
    "the session belongs to the process that this one was forked from; start workers with "
    'multiprocessing.get_context("spawn"), or fork before the first armpy.load'
)


def refuse_other_process(owner: int) -> None:
    if os.getpid() != owner:
        raise LifecycleError(FORKED)


def _after_fork() -> None:
    """Threads do not survive a fork, so no lock or device of the parent may be waited for."""
    global _restoring
    _restoring = threading.Lock()
    _inherited.extend(_restored.values())
    _restored.clear()
    _recent.clear()
    for session in list(sessions):
        _inherited.append(dict(vars(session)))
        session._disown(FORKED)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
