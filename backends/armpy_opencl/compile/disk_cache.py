"""Bytes kept between processes. An entry that is damaged or cannot be written is just absent."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
from pathlib import Path

from armpy.caches import folders

_ENTRIES, _TUNING_FILE = "opencl", "tuning.json"
_DIGEST_BYTES = hashlib.sha256().digest_size


def load(key: str, folder: Path | None = None) -> bytes | None:
    """The entry in `folder`, or else in the user's cache or in a bundle's."""
    places = [folder] if folder else [each / _ENTRIES for each in _readable_folders()]
    return next((data for each in places if (data := _read(_path(key, each))) is not None), None)


def load_code(key: str) -> bytes | None:
    """Like `load`, for code that Python will run. A stranger's entry counts only in a bundle."""
    own = _read(_path(key, folders.own() / _ENTRIES), refuses_strangers=True)
    shipped = (load(key, each / _ENTRIES) for each in folders.shipped())
    return own or next(filter(None, shipped), None)


def _is_open_to_strangers(status: os.stat_result) -> bool:
    if sys.platform == "win32":  # it has no such bits, and a user's cache folder is private
        return False
    return status.st_uid not in (0, os.geteuid()) or bool(status.st_mode & stat.S_IWOTH)


def _read(path: Path, refuses_strangers: bool = False) -> bytes | None:
    try:
        with path.open("rb") as file:
            if refuses_strangers and _is_open_to_strangers(os.fstat(file.fileno())):
                return None
            stored = file.read()
    except OSError:
        return None
    digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else None


def store(key: str, data: bytes, folder: Path | None = None) -> None:
    """The digest also exposes a write that is cut short, or that another process is still at."""
    path = _path(key, folder or folders.own() / _ENTRIES)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(data).digest() + data)


def tuning_file() -> Path:
    return folders.own() / _TUNING_FILE


def readable_tuning_file() -> Path:
    """The user's file, unless only a bundle has one."""
    paths = (each / _TUNING_FILE for each in _readable_folders())
    return next((path for path in paths if os.access(path, os.F_OK)), tuning_file())


def has_tuning_file() -> bool:
    return os.access(readable_tuning_file(), os.F_OK)


def _readable_folders() -> tuple[Path, ...]:
    return folders.own(), *folders.shipped()


def _path(key: str, folder: Path) -> Path:
    return folder / hashlib.sha256(key.encode()).hexdigest()
