"""Writes arrays to a .npz file, or one to a .npy file."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from armpy import ArmpyError
from armpy.tensor import Array
from armpy_cli.outputs.files import writing

_LONGEST_MEMBER_NAME = 0xFFFF


def save_archive(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    """Like `numpy.savez`, but any name is a key, and an older file stays until this is whole."""
    taken: set[str] = set()
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            key = name.encode(errors="backslashreplace").decode()  # a file's may not be Unicode
            member = f"{key}.npy"
            if "\0" in key or len(member.encode()) > _LONGEST_MEMBER_NAME:
                raise ArmpyError(f"a .npz file cannot hold the name {key!r:.200}")
            if taken & {key, member}:  # NumPy finds an array by either
                raise ArmpyError(f"a .npz file cannot tell {key!r} from an earlier name")
            taken |= {key, member}
            with archive.open(member, "w", force_zip64=True) as entry:
                _write(entry, array)


def save_array(path: Path, array: Array) -> None:
    with writing(path) as file:
        _write(file, array)


def _write(file: IO[bytes], array: Array) -> None:
    # The format would store bfloat16 as opaque bytes.
    stored = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    np.lib.format.write_array(file, stored, allow_pickle=False)
