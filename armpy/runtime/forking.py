"""Keeps a forked process away from what it inherits.

Threads do not survive a fork, and a driver's threads are no exception. A child that waited for one
of its parent's locks, futures or devices could therefore wait for ever.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from armpy.errors import LifecycleError

FORKED = (
    "the session belongs to the process that this one was forked from; start workers with "
    'multiprocessing.get_context("spawn"), or fork before the first armpy.load'
)

_inherited: list[object] = []


def in_every_child(function: Callable[[], None]) -> Callable[[], None]:
    """A decorator for a function that the child calls right after each fork."""
    if hasattr(os, "register_at_fork"):  # Windows does not fork
        os.register_at_fork(after_in_child=function)
    return function


def never_free(inherited: object) -> None:
    """Keep an object of the parent's alive, because freeing device memory waits for the device."""
    _inherited.append(inherited)


def refuse_other_process(owner: int) -> None:
    """Raise unless this is the process whose id is `owner`."""
    if os.getpid() != owner:
        raise LifecycleError(FORKED)
