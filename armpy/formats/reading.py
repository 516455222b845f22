"""Opens a model. The content decides the format, not the file's name."""

from __future__ import annotations

import os
from pathlib import Path

from armpy.errors import ModelError
from armpy.formats.model import Model, NetworkModel
from armpy.network import Network

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Network
#: How a .armpy file starts. A transfer that takes it for text changes these bytes.
SAVED_MAGIC = b"\x89ARMPY\r\n"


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
        return _parse(path.read_bytes(), path.absolute())
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


def _parse(content: bytes, path: Path | None) -> Model:
    if not content:
        raise ModelError("the model is empty")
    if content.startswith(b"version https://git-lfs"):
        raise ModelError("this is a Git LFS pointer, not the model; fetch it with `git lfs pull`")
    # Each importer is loaded on demand, because its parser is slow to import.
    if content.startswith(SAVED_MAGIC[:6]):
        from armpy.formats.saved import SavedModel

        return SavedModel(content)
    if content[4:8] == b"TFL3":
        from armpy.formats.tflite import TfliteModel

        return TfliteModel(content)
    from armpy.formats.onnx import OnnxModel

    return OnnxModel(content, path)
