"""Bytes kept between processes. An entry that is damaged or cannot be written is just absent."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size


def load(key: str, folder: Path | None = None) -> bytes | None:
    try:
        stored = _path(key, folder).read_bytes()
    except OSError:
        return None
    digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else None


def store(key: str, data: bytes, folder: Path | None = None) -> None:
    """The digest also exposes a write that is cut short, or that another process is still at."""
    path = _path(key, folder)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(data).digest() + data)


def tuning_file() -> Path:
    return _folder() / "tuning.json"


def has_tuning_file() -> bool:
    return os.access(tuning_file(), os.F_OK)


def _folder() -> Path:
    return Path(os.environ.get("ARMPY_CACHE_DIR") or platformdirs.user_cache_dir("armpy"))


def _path(key: str, folder: Path | None) -> Path:
    return (folder or _folder() / "opencl") / hashlib.sha256(key.encode()).hexdigest()
