"""Opens a model. The content decides the format, not the file's name."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from armpy.errors import ModelError, reporting_memory
from armpy.files import Source
from armpy.formats import bundles
from armpy.formats.common.content import Content
from armpy.formats.file_kinds import format_of
from armpy.formats.model import IncompleteModelError, Model
from armpy.formats.recorded_model import NetworkModel
from armpy.network import Network

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Network
#: So much of a file's start tells its format.
_TELLING_BYTES = 4096


@reporting_memory()
def read_model(source: ModelSource, *, trusts_bundle: bool = True) -> Model:
    """Parse a model from a path or from a file's bytes, or wrap a network as one.

    Turn `trusts_bundle` off for a path that armpy has found, and that no user has named.
    """
    if isinstance(source, Network):
        return NetworkModel(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse(Content(bytes(source)), None)
    if not isinstance(source, str | os.PathLike):
        raise ModelError(
            f"a model is a path, a file's bytes or a Network, not {type(source).__name__}"
        )
    path = Path(source)
    try:
        if "\0" in str(path) or path.is_char_device():
            raise OSError(errno.EINVAL, "it names no file")
        path = bundles.model_file(path) if trusts_bundle else path
        if path.is_file():  # refuse another kind of file before copying it
            with path.open("rb") as file:
                format_of(file.read(_TELLING_BYTES))
        model = _parse(Content.at(path), path.absolute())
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


def _parse(content: Content, path: Path | None) -> Model:
    # Each importer is loaded on demand, because its parser is slow to import.
    match format_of(content.peek(0, _TELLING_BYTES)):
        case "armpy":
            from armpy.formats.saved.model import SavedModel

            return SavedModel(content)
        case "tflite":
            from armpy.formats.tflite import TfliteModel

            return TfliteModel(content)
        case "onnx":
            from armpy.formats.onnx import OnnxModel

            return OnnxModel(content, path)
