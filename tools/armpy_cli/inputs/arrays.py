"""Decodes .npy, .npz and ONNX tensor files."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections import Counter
from tokenize import TokenError

import numpy as np

from armpy import ArmpyError, InputError
from armpy.tensor import Array

_NPY_FAULTS = (ValueError, EOFError, MemoryError, SyntaxError, TokenError)
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, RuntimeError, OSError)


def decode_arrays(content: bytes, suffix: str, inputs_only: bool = True) -> dict[str, Array] | None:
    """The arrays by the names that the file gives them, or None for another kind of file."""
    try:
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            return {"": np.load(io.BytesIO(content), allow_pickle=False)}
        if content.startswith(b"PK"):
            return _archived(content, inputs_only)
    except _NPY_FAULTS + _ZIP_FAULTS as error:
        raise InputError(f"cannot read the array: {error}") from None
    return _onnx_tensor(content) if suffix.casefold() == ".pb" else None


def _archived(content: bytes, inputs_only: bool) -> dict[str, Array]:
    """The arrays of a .npz file. If some keys start with `in:`, only those are inputs."""
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        if repeated := [key for key, times in Counter(archive.files).items() if times > 1]:
            raise InputError(f"it holds two arrays named {repeated[0]!r}")
        marked = {key[3:]: archive[key] for key in archive if key.startswith("in:")}
        arrays = marked if marked and inputs_only else dict(archive)
    if not arrays or not all(isinstance(each, np.ndarray) for each in arrays.values()):
        raise InputError("this archive is not a .npz file of arrays")
    return arrays


def _onnx_tensor(content: bytes) -> dict[str, Array]:
    import onnx  # slow to import
    from google.protobuf.message import DecodeError

    from armpy.formats.onnx.external_data import ExternalData
    from armpy.formats.onnx.tensors import read_tensor

    try:
        proto = onnx.TensorProto.FromString(content)
        return {proto.name: read_tensor(proto, ExternalData()).constant.value}
    except (DecodeError, ArmpyError) as error:
        raise InputError(f"this is not an ONNX tensor that armpy reads: {error}") from None
