"""Holds back Python's collector of cycles while armpy's packages are imported."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For code that makes many lasting objects. Searching those takes a sixth of an import."""
    was_enabled, frozen = gc.isenabled(), gc.get_freeze_count()
    gc.disable()
    try:
        yield
    finally:
        if not frozen:  # what a program has frozen must stay so
            gc.freeze()
            gc.unfreeze()  # into the oldest generation, which is seldom searched
        if was_enabled:
            gc.enable()
