"""Chooses the folder of PoCL's cache, and clears up in it."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import tempfile
import time
from pathlib import Path

#: A compiler needs a temporary file for seconds, so an older one was left by a killed process.
_ABANDONED_SECONDS = 600


@functools.cache
def cache_folder() -> Path:
    """A folder that PoCL can write to, because it offers no device without one."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("POCL_CACHE_DIR")
    folder = Path(chosen or Path(home, "pocl", "kcache")).absolute()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        inner = filter(Path.is_dir, folder.iterdir())  # a run under sudo leaves some owned by root
        if all(os.access(each, os.W_OK) for each in (folder, *inner)):
            return folder
    if not chosen:
        with contextlib.suppress(OSError):  # other drivers work with no folder at all
            return Path(_temporary_folder().name)
    logging.getLogger("armpy").warning(
        "PoCL cannot write to %s; set POCL_CACHE_DIR to a writable folder", folder
    )
    return folder


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="armpy-pocl-")


def remove_temporary_files(folder: Path) -> None:
    """Clear up after PoCL's start, and after processes that were killed while they compiled.

    PoCL tests its cache folder by making an empty file without a suffix, and never removes it.
    """
    with contextlib.suppress(OSError):
        for path in list(folder.glob("tempfile_*")):
            with contextlib.suppress(OSError):  # another process may be quicker
                status = path.stat()
                is_test = not (path.suffix or status.st_size)
                if is_test or time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
