"""Writes arrays to a .npz file."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from armpy import ArmpyError
from armpy.files import replacing
from armpy.tensor import Array


def check_destination(path: Path) -> None:
    try:
        if not path.parent.is_dir():
            raise ArmpyError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise ArmpyError(f"cannot write {path}: it is not a regular file")
    except OSError as error:
        raise ArmpyError(f"cannot write {path}: {error.strerror}") from None


def save_archive(path: Path, arrays: Mapping[str, Array] | Iterable[tuple[str, Array]]) -> None:
    """Like `numpy.savez`, but any name is a key, and an older file stays until this is whole."""
    try:
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items() if isinstance(arrays, Mapping) else arrays:
                _add(archive, name, array)
    except OSError as error:
        raise ArmpyError(f"cannot write {path}: {error.strerror}") from None


def _add(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    name = name.encode(errors="backslashreplace").decode()  # a file's name may not be Unicode
    if "\0" in name:
        raise ArmpyError(f"a .npz file cannot hold the name {name!r}")
    if array.dtype.name == "bfloat16":  # the format would store it as opaque bytes
        array = array.astype(np.float32)
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)
