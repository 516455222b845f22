"""The tuning file: JSON with one section for each device, driver, target and schedule."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import filelock
from attrs.validators import ge, instance_of, optional

from armpy.errors import BackendError
from armpy.files import replacing

VERSION = 1
#: The first bytes of a tuning file, without white space and without the version's number.
_START = b'{"version":,"devices":'

_log = logging.getLogger("armpy")


@attrs.frozen
class Setup:
    """The device and settings that a timing was made with. It holds for no others."""

    device: str = attrs.field(validator=instance_of(str))
    driver: str = attrs.field(validator=instance_of(str))
    target: str = attrs.field(validator=instance_of(str))
    schedule: str = attrs.field(validator=instance_of(str))


@attrs.frozen
class Entry:
    """What is known of one problem."""

    #: The winner's fields, or None for the default. They only select among the candidates.
    choice: dict[str, Any] | None = attrs.field(validator=optional(instance_of(dict)))
    #: How many candidates after the default have been tried.
    tried: int = attrs.field(validator=[instance_of(int), ge(0)])
    #: Whether a whole model has been timed with the choice. Loads use only such choices.
    confirmed: bool = attrs.field(validator=instance_of(bool))


Sections = dict[Setup, dict[str, Entry]]


def _absolute(path: Path) -> Path:
    return path.absolute()  # the working folder may change before the file is written


class _UnusableError(Exception):
    """The argument says what is wrong with the file."""


@attrs.frozen
class TuningFile:
    """One setup's section of a file. A file that the user `named` is expected to have it."""

    path: Path = attrs.field(converter=_absolute)
    setup: Setup
    named: bool = False

    def read(self, expect_setup: bool = True) -> dict[str, Entry]:
        try:
            sections = self._sections()
        except (_UnusableError, OSError) as error:
            _log.warning("ignoring the tuning file %s: %s", self.path, error)
            return {}
        if expect_setup and self.setup not in sections:
            self._warn_of_others(sections)
        return sections.get(self.setup, {})

    def update(self, entries: Mapping[str, Entry]) -> None:
        """Merge entries into the file as it is now: another process may have written since."""
        self.check_writable()
        with self._explaining(), self._lock():
            try:
                sections = self._sections()
            except _UnusableError:
                self._set_aside()
                sections = {}
            sections.setdefault(self.setup, {}).update(entries)
            self._write(sections)

    def check_writable(self) -> None:
        """Refuse a named file that is some other file, such as the model or its weights."""
        with self._explaining():
            try:
                self._sections()
            except _UnusableError:
                if self.named and not _starts_as_tuning_file(self.path.read_bytes()):
                    raise OSError("it is no tuning file; name another, or delete it") from None

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        path = Path(os.path.realpath(self.path))
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_name(f".{path.name}.lock")
        with filelock.FileLock(lock):
            try:
                yield
            finally:  # a process that waits for this file notices, and makes a new one
                with contextlib.suppress(OSError):
                    lock.unlink()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BackendError(f"cannot write the tuning file {self.path}: {error}") from None

    def _warn_of_others(self, sections: Sections) -> None:
        setup = self.setup
        if any(attrs.evolve(each, driver=setup.driver) == setup for each in sections):
            reason = f"it was made with another driver than {setup.driver}"
        elif not self.named:
            return
        elif self.path.exists():
            reason = f"it has nothing for {', '.join(attrs.astuple(setup))}"
        else:
            reason = "it does not exist"
        _log.warning("ignoring the tuning file %s: %s; run `armpy tune`", self.path, reason)

    def _sections(self) -> Sections:
        if not self.path.exists():
            return {}
        if not self.path.is_file():
            raise OSError("it is not a plain file")
        try:
            content = json.loads(self.path.read_bytes())
            if (version := content["version"]) != VERSION:
                raise _UnusableError(f"its version is {version!r:.20}, and armpy reads {VERSION}")
            return {
                Setup(**section["setup"]): {
                    key: Entry(**entry) for key, entry in section["layers"].items()
                }
                for section in content["devices"]
            }
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise _UnusableError("it is damaged, or is no tuning file") from None

    def _set_aside(self) -> None:
        path = self.path.resolve()
        names = (path.with_name(f"{path.name}.old{number}") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not os.path.lexists(name)))
        _log.warning("starting a new tuning file; the old one is now %s", kept)

    def _write(self, sections: Sections) -> None:
        devices = [
            {
                "setup": attrs.asdict(setup),
                "layers": {key: attrs.asdict(entry) for key, entry in sorted(entries.items())},
            }
            for setup, entries in sections.items()
        ]
        text = json.dumps({"version": VERSION, "devices": devices}, indent=1)
        with replacing(self.path) as file:
            file.write(f"{text}\n".encode())


def _starts_as_tuning_file(content: bytes) -> bool:
    """A power cut may have left only the first bytes, or none, and zeros after them."""
    start = re.sub(rb"(?<=:)\d+", b"", b"".join(content[:200].split())).rstrip(b"\0}")
    return _START.startswith(start[: len(_START)]) and bool(start or not content.strip())
