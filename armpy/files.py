"""Writes files safely: a failure loses no older file, and a copy gains no new readers."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import attrs

AnyPath = str | os.PathLike[str]


@attrs.frozen
class Source:
    """A file that an operation reads, and that its results must therefore not overwrite."""

    #: How a message refers to the file, such as "the model itself".
    role: str
    path: Path
    #: The file's status when it was read, or None if there was no regular file.
    status: os.stat_result | None

    @classmethod
    def at(cls, path: AnyPath, role: str) -> Source:
        return cls(role, _real(path), _status(path))

    def is_at(self, path: AnyPath) -> bool:
        """Whether `path` leads to this file, by any link, or after the file was moved."""
        found = _status(path)
        if found is None:
            return self.status is None and _real(path) == self.path
        known = filter(None, (self.status, _status(self.path)))
        # A new file may reuse a deleted one's inode number, so the times must match too.
        return any(os.path.samestat(found, x) and found.st_mtime == x.st_mtime for x in known)


def option_sources(options: Iterable[Mapping[str, Any]]) -> list[Source]:
    """The files that backends' options name. The name of such an option ends in `_file`."""
    return [
        Source.at(value, f"the {name.replace('_', ' ')}")
        for each in options
        for name, value in each.items()
        if name.endswith("_file") and isinstance(value, str | os.PathLike)
    ]


def check_replaceable(path: AnyPath, sources: Iterable[Source] = ()) -> None:
    """Raise an OSError that says why, if no result may be written to `path`."""
    if "\0" in str(path):
        raise OSError(errno.EINVAL, "it names no file")
    target = _real(path)
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, f"there is no folder {target.parent}")
    if os.path.lexists(target) and not target.is_file():
        raise OSError(errno.EINVAL, "it is not a regular file")
    for source in sources:
        if source.is_at(target):
            raise OSError(errno.EEXIST, f"it is {source.role}")
    if not os.access(target.parent, os.W_OK):
        raise OSError(errno.EACCES, "its folder is not writable")


@contextlib.contextmanager
def replacing(path: AnyPath, copy_of: Sequence[Source] = ()) -> Iterator[BinaryIO]:
    """Open a draft, which takes the place of `path` only once it is whole and on the disk.

    The draft gets the owner and permissions of the file that it replaces. If its content comes from
    the files in `copy_of`, nobody who cannot read those can read it.
    """
    check_replaceable(path, copy_of)
    target = _real(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".armpy-") as private_folder:
        draft = Path(private_folder, "draft")
        with draft.open("wb") as file:
            originals = [each.status for each in copy_of if each.status]
            if older := _status(target):
                _inherit(draft, target, older)
                originals.append(older)
            _shut_out_new_readers(draft, originals)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def _inherit(draft: Path, older: Path, status: os.stat_result) -> None:
    """Give the draft the older file's owner and permissions, as far as that is possible.

    Only root may change a file's owner, and some file systems store neither.
    """
    if sys.platform != "win32":
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    with contextlib.suppress(OSError):
        shutil.copystat(older, draft)  # with the access control list
        os.utime(draft)


def _shut_out_new_readers(draft: Path, originals: Iterable[os.stat_result]) -> None:
    """Take away the group's and others' access to the draft where any original denies it."""
    status = draft.stat()
    mode = stat.S_IMODE(status.st_mode)
    for original in originals:
        group_reads, others_read = original.st_mode & stat.S_IRGRP, original.st_mode & stat.S_IROTH
        if original.st_gid != status.st_gid:  # anyone may be in either group, or in both
            group_reads = others_read = group_reads and others_read
        mode &= ~((0 if group_reads else stat.S_IRGRP) | (0 if others_read else stat.S_IROTH))
    if shut_out := stat.S_IMODE(status.st_mode) ^ mode:
        with contextlib.suppress(PermissionError):  # as on FAT, which has no permissions
            draft.chmod(mode & ~(shut_out >> 1))  # who may not read may not write either


def _real(path: AnyPath) -> Path:
    return Path(os.path.realpath(path))  # unlike `resolve`, it bears a loop of links


def _status(path: AnyPath) -> os.stat_result | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None
