"""What becomes of sessions in other processes: a pickled one is rebuilt, a forked one refused."""

from __future__ import annotations

import os
import pickle
import threading
import weakref
from collections import deque
from typing import TYPE_CHECKING, Any

from armpy.errors import LifecycleError

if TYPE_CHECKING:
    from armpy.runtime.session import Session

#: Each backend's options by its id, in order of preference.
BackendSettings = dict[str, dict[str, Any]]

#: Every session of this process.
sessions: weakref.WeakSet[Session] = weakref.WeakSet()

_restored: weakref.WeakValueDictionary[bytes, Session] = weakref.WeakValueDictionary()
#: A worker drops its session after each task, so the latest few are kept for the next.
_recent: deque[Session] = deque(maxlen=4)
_restoring = threading.Lock()
#: What a child got from its parent. Freeing device memory there could wait for ever.
_inherited: list[object] = []


def restore(kind: type[Session], token: bytes, model: bytes, backends: BackendSettings) -> Session:
    """This process's one copy of the session that `token` names."""
    with _restoring:
        session = _restored.get(token)
        if session is None or session._refusal:
            session = _restored[token] = kind.__new__(kind)
            session._describe(pickle.loads(model), backends, token)
        if session in _recent:
            _recent.remove(session)
        _recent.append(session)
        return session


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
    for session in list(sessions):
        _inherited.append(dict(vars(session)))
        session._describe(session._model, session._settings, session._token)
        session._refusal = FORKED


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
