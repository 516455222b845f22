"""Keeps PoCL from reading a file of its cache that nobody has checked.

PoCL trusts its cache, and a damaged file there kills the process. So each program has a record of
its files' checksums, kept inside that cache so that the two travel together.

PoCL names a program's folder by a hash of the source, and does not say which folder that is. If the
record is lost, the folder can be neither checked nor removed. So each build adds a random stamp to
the source, and only the record keeps it. Without the record, PoCL is never led to that folder.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

import attrs
import filelock

from armpy.caches import folders as cache_folders
from armpy_opencl.compile import disk_cache

#: Programs share this many locks, so that lock files do not pile up.
_LOCK_FILES = 16
_PROGRAM_FOLDER = re.compile("[A-Z]{2}/[A-Z]+(?=/)")

_log = logging.getLogger("armpy")


@attrs.define
class Build:
    """What PoCL has made of one stamped source."""

    stamp: str = attrs.Factory(lambda: os.urandom(8).hex())
    #: By each file's path in the cache. It stays empty on systems other than Linux.
    checksums: dict[str, int | None] = attrs.Factory(dict)
    #: What stands in for the header of built-in functions, if anything (see builtin_header.py).
    declarations: str = ""

    def stamped(self, source: str) -> str:
        return f"{self.declarations}{source}\ntypedef int build_{self.stamp};\n"

    @property
    def folders(self) -> set[str]:
        return {found[0] for name in self.checksums if (found := _PROGRAM_FOLDER.match(name))}


class PoclCache:
    """The records of one PoCL cache folder. One thread at a time may use an instance."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._records = self._folder / "armpy"
        self._has_turn = False

    def verify(self, key: str) -> Build | None:
        """A program's build, if its folder holds the recorded files and no others.

        A build that only a bundle has is copied from there, because PoCL knows only one folder.
        """
        with self.turn(key):
            if build := self._recorded(key):
                if self._is_whole(build):
                    return build
                self._remove(build)
            for bundle in (PoclCache(each / "pocl") for each in cache_folders.shipped()):
                build = bundle._recorded(key)
                if build and bundle._is_whole(build) and self._copy(build, bundle._folder):
                    self._store(key, build)
                    return build
            return None

    def _is_whole(self, build: Build) -> bool:
        found = self._checksums(self._files_in(build.folders))
        if damaged := [x for x, value in found.items() if build.checksums.get(x) != value]:
            _log.warning("%s has changed, and is compiled again", self._folder / damaged[0])
        return found == build.checksums

    def _remove(self, build: Build) -> None:
        for folder in build.folders:
            shutil.rmtree(self._folder / folder, ignore_errors=True)

    def _copy(self, build: Build, source: Path) -> bool:
        self._remove(build)  # writing over a kernel would kill a process that has loaded it
        with contextlib.suppress(OSError):
            for name in build.checksums:
                (self._folder / name).parent.mkdir(0o700, parents=True, exist_ok=True)
                shutil.copyfile(source / name, self._folder / name)
        return self._is_whole(build)

    @contextlib.contextmanager
    def recording(self, key: str, build: Build) -> Iterator[None]:
        """Record the files that PoCL writes for a launch inside this block."""
        with self.turn(key):
            before = set() if build.checksums else self._loaded_folders()
            try:
                yield
            finally:  # also after Ctrl-C, since a second launch would load no new folder
                self._extend(key, build, build.folders or self._loaded_folders() - before)
            if not build.checksums:  # without its stamp, every start would compile the program
                self._store(key, build)

    @contextlib.contextmanager
    def turn(self, key: str) -> Iterator[None]:
        """Processes take turns, so that one builds a program and the others find it whole."""
        with contextlib.ExitStack() as stack:
            if not self._has_turn:  # waiting for a second lock could deadlock two processes
                stack.callback(setattr, self, "_has_turn", False)
                self._has_turn = True
                path = self._records / f"{zlib.crc32(key.encode()) % _LOCK_FILES}.lock"
                with contextlib.suppress(OSError):  # nobody writes to a read-only cache
                    stack.enter_context(filelock.FileLock(path).acquire(poll_interval=0.005))
            yield

    def _extend(self, key: str, build: Build, folders: set[str]) -> None:
        if added := self._files_in(folders) - build.checksums.keys():
            build.checksums |= self._checksums(added)
            self._store(key, build)

    def _recorded(self, key: str) -> Build | None:
        stored = disk_cache.load(f"build {key}", self._records)
        return Build(**json.loads(stored)) if stored else None

    def _store(self, key: str, build: Build) -> None:
        disk_cache.store(f"build {key}", json.dumps(attrs.asdict(build)).encode(), self._records)

    def _files_in(self, folders: set[str]) -> set[str]:
        return {
            str(path.relative_to(self._folder))
            for folder in folders
            for pattern in ("program.bc", "*/*/*.so")
            for path in (self._folder / folder).glob(pattern)
        }

    def _checksums(self, names: set[str]) -> dict[str, int | None]:
        checksums: dict[str, int | None] = dict.fromkeys(names)
        for name in names:
            with contextlib.suppress(OSError):
                checksums[name] = zlib.crc32((self._folder / name).read_bytes())
        return checksums

    def _loaded_folders(self) -> set[str]:
        """Linux lists the kernels that this process has loaded, and so shows their folders."""
        try:
            maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
        except OSError:
            return set()
        names = (line.partition(f" {self._folder}/")[2] for line in maps.splitlines())
        return {found[0] for found in map(_PROGRAM_FOLDER.match, names) if found}
