"""Checksums for PoCL's own cache, which PoCL trusts: a damaged file there kills the process.

Each program has a record of its files, kept inside that cache so that the two travel together.
"""

from __future__ import annotations

import contextlib
import json
import logging
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from armpy.errors import DeviceError
from armpy_opencl import disk_cache

_LOCK_FILES = 16

_log = logging.getLogger("armpy")


class PoclCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._records = self._folder / "armpy"

    def verify(self, key: str) -> bool:
        """Whether a program's files are all there. Damaged ones go, so that PoCL remakes them."""
        with self._locked(key):
            return self._verify(key)

    def _verify(self, key: str) -> bool:
        record = self._record(key)
        wrong = [name for name, checksum in record.items() if self._checksum(name) != checksum]
        for name in wrong:
            path = self._folder / name
            try:
                path.unlink()
            except FileNotFoundError:
                continue
            except OSError as error:
                raise DeviceError(
                    f"{path} is unusable and cannot be removed; set POCL_CACHE_DIR to a new folder"
                ) from error
            _log.warning("%s has changed, and is compiled again", path)
        if wrong:  # a compiler need not give the same bytes twice
            disk_cache.store(key, b"{}", self._records)
        return bool(record) and not wrong

    @contextlib.contextmanager
    def recording(self, key: str) -> Iterator[None]:
        """Record the files of the program that is built and first run inside this block."""
        with self._locked(key):
            record = self._record(key) if self._verify(key) else {}
            before = set() if record else self._loaded_libraries()
            try:
                yield
            finally:  # after Ctrl-C too: a second try would find the kernel loaded already
                self._extend(key, record, set(record) or self._loaded_libraries() - before)

    @contextlib.contextmanager
    def _locked(self, key: str) -> Iterator[None]:
        """Processes take turns, or one would replace the files that another has recorded."""
        with contextlib.ExitStack() as stack:
            if sys.platform == "linux":
                import fcntl

                with contextlib.suppress(OSError):
                    self._records.mkdir(exist_ok=True)
                    name = f"{zlib.crc32(key.encode()) % _LOCK_FILES}.lock"
                    file = stack.enter_context((self._records / name).open("a"))
                    fcntl.flock(file, fcntl.LOCK_EX)
                    stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a fork may share the file
            yield

    def _extend(self, key: str, record: dict[str, int | None], known: set[str]) -> None:
        names = {
            str(path.relative_to(self._folder))
            for program in {self._folder.joinpath(*Path(name).parts[:2]) for name in known}
            for pattern in ("program.bc", "*/*/*.so")
            for path in program.glob(pattern)
        }
        if added := {name: self._checksum(name) for name in names - record.keys()}:
            disk_cache.store(key, json.dumps(record | added).encode(), self._records)

    def _record(self, key: str) -> dict[str, int | None]:
        stored = json.loads(disk_cache.load(key, self._records) or b"{}")
        return {n: c for n, c in stored.items() if not n.startswith("/") and ".." not in n}

    def _checksum(self, name: str) -> int | None:
        try:
            return zlib.crc32((self._folder / name).read_bytes())
        except OSError:
            return None

    def _loaded_libraries(self) -> set[str]:
        """PoCL does not tell a program's folder, but Linux lists the kernels loaded from it."""
        try:
            maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
        except OSError:
            return set()
        names = (line.partition(f" {self._folder}/")[2] for line in maps.splitlines())
        return set(filter(None, names))
