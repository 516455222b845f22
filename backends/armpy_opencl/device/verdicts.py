"""Whether kernels gave their known answers on a device, kept from process to process."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

from armpy_opencl.compile import disk_cache

_RIGHT, _WRONG = b"right", b"wrong"


class Verdicts:
    """The verdicts for one `setup`: everything that decides what a compiler makes of the kernels.

    A kernel that fails to build gets none, because the cause may be a full disk or low memory.
    """

    def __init__(self, *setup: object) -> None:
        self._setup = repr((_sources_digest(), *setup))
        self._known: dict[str, bool | None] = {}

    def get(self, family: str) -> bool | None:
        """Whether the family was right, or None if it has not been checked."""
        if family not in self._known:
            stored = disk_cache.load(self._key(family)) or b""
            self._known[family] = {_RIGHT: True, _WRONG: False}.get(stored)
        return self._known[family]

    def record(self, family: str, is_right: bool) -> None:
        self._known[family] = is_right
        disk_cache.store(self._key(family), _RIGHT if is_right else _WRONG)

    def _key(self, family: str) -> str:
        return f"verdict {self._setup} {family}"


@functools.cache
def _sources_digest() -> str:
    """A hash of this backend's code, so that new kernels are checked again."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.mako")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
