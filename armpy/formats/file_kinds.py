"""Tells a file's format from its first bytes."""

from __future__ import annotations

import re
from typing import Literal

from armpy.errors import ModelError

#: How a .armpy file starts. A transfer that takes it for text changes these bytes.
SAVED_MAGIC = b"\x89ARMPY\r\n"
#: Files that are often taken for models, by how they start. No model starts like one of them.
_OTHER_KINDS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model; fetch it with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!|html|head|body|\?xml)": "a web page; download the raw file",
    rb"PK\x03\x04.{26,300}data\.pkl|\x80[\x02-\x05][\x8a\x95c}]": (
        "a PyTorch checkpoint or another pickle; export the model to ONNX"
    ),
    rb"PK\x03\x04": "a ZIP archive; unpack it, or export the model that it holds to ONNX or TFLite",
    rb"\x1f\x8b\x08": "a gzip archive; unpack it",
    rb"\x89HDF": "an HDF5 file, as Keras writes; convert the model to TFLite",
    rb"GGUF": "a GGUF file; export the original model to ONNX",
    rb'.{3}\0{5}\{"': "a safetensors file, which holds only weights; export the model to ONNX",
    rb"\x93NUMPY": "a NumPy array, not a model",
    rb"\x89PNG|\xff\xd8\xff": "an image, not a model",
    rb'\s*\{\s*"': "JSON text, not a model",
}


def format_of(content: bytes) -> Literal["armpy", "tflite", "onnx"]:
    """ONNX has no magic bytes, so whatever is not recognised is taken for ONNX."""
    if not content:
        raise ModelError("the model is empty")
    if content.startswith(SAVED_MAGIC[:6]):  # the reader explains a damaged line ending
        return "armpy"
    if content[4:8] == b"TFL3":
        return "tflite"
    for start, kind in _OTHER_KINDS.items():
        if re.match(start, content, re.DOTALL):
            raise ModelError(f"this is {kind}")
    return "onnx"
