"""Writes a command's files, so that no failure costs an older file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from armpy import ArmpyError
from armpy.files import replacing


def check_destination(path: Path, model: Path | None = None, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path before the work that would fill it."""
    with _explaining(path):
        if not path.parent.is_dir():
            problem = f"there is no folder {path.parent}"
        elif path.exists() and not path.is_file():
            problem = "it is not a regular file"
        elif model and _same_file(path, model):
            problem = "it is the model itself"
        elif any(_same_file(path, each) for each in inputs):
            problem = "it is an input too"
        elif not os.access(Path(os.path.realpath(path)).parent, os.W_OK):
            problem = "its folder is not writable"
        else:
            return
    raise ArmpyError(f"cannot write {path}: {problem}")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    with _explaining(path), replacing(path) as file:
        yield file


def _same_file(path: Path, other: Path) -> bool:
    return path.exists() and other.exists() and path.samefile(other)


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # whoever read standard output has left; the file is not at fault
        raise
    except OSError as error:
        raise ArmpyError(f"cannot write {path}: {error.strerror}") from None
