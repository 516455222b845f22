"""Opens a model. The content decides the format, not the file's name."""

from __future__ import annotations

import errno
import os
import re
from pathlib import Path

from armpy.errors import ModelError, reporting_memory
from armpy.files import Source
from armpy.formats.model import Model, NetworkModel
from armpy.formats.outline import IncompleteModelError
from armpy.network import Network

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Network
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


@reporting_memory()
def read_model(source: ModelSource) -> Model:
    if isinstance(source, Network):
        return NetworkModel(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse(bytes(source), None)
    if not isinstance(source, str | os.PathLike):
        raise ModelError(
            f"a model is a path, a file's bytes or a Network, not {type(source).__name__}"
        )
    path = Path(source)
    try:
        if "\0" in str(path) or path.is_char_device():
            raise OSError(errno.EINVAL, "it names no file")
        model = _parse(path.read_bytes(), path.absolute())
    except IncompleteModelError as error:
        error.model.sources = _sources(error.model, path)
        raise
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error
    model.sources = _sources(model, path)
    return model


def _sources(model: Model, path: Path) -> list[Source]:
    data = (Source.at(each, "the model's external data") for each in model.files)
    return [Source.at(path, "the model itself"), *data]


def _parse(content: bytes, path: Path | None) -> Model:
    if not content:
        raise ModelError("the model is empty")
    # Each importer is loaded on demand, because its parser is slow to import.
    if content.startswith(SAVED_MAGIC[:6]):
        from armpy.formats.saved import SavedModel

        return SavedModel(content)
    if content[4:8] == b"TFL3":
        from armpy.formats.tflite import TfliteModel

        return TfliteModel(content)
    for start, kind in _OTHER_KINDS.items():
        if re.match(start, content, re.DOTALL):
            raise ModelError(f"this is {kind}")
    from armpy.formats.onnx import OnnxModel

    return OnnxModel(content, path)
