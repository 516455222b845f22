"""Writes arrays to a .npz file, or one to a .npy file."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from armpy import ArmpyError, DataType
from armpy.expressions.storage_types import working_type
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
    # The format would store the types of ml_dtypes as opaque bytes.
    dtype = DataType(array.dtype)
    wide = DataType.FLOAT32 if dtype is DataType.BFLOAT16 else working_type(dtype)
    stored = array.astype(wide.numpy, copy=False)
    np.lib.format.write_array(file, stored, allow_pickle=False)
