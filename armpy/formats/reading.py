"""Opens a model. The content decides the format, not the file's name."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from armpy.errors import ModelError, reporting_memory
from armpy.files import Source
from armpy.formats import bundles
from armpy.formats.common.content import Content
from armpy.formats.file_kinds import format_of
from armpy.formats.model import IncompleteModelError, Model
from armpy.formats.recorded_model import NetworkModel
from armpy.network import Network

FileSource = str | os.PathLike[str] | bytes | bytearray | memoryview
ModelSource = FileSource | Network
#: So much of a file's start tells its format.
_TELLING_BYTES = 4096


@reporting_memory()
def read_model(source: ModelSource, *, trusts_bundle: bool = True) -> Model:
    """Parse a model from a path or from a file's bytes, or wrap a network as one.

    Turn `trusts_bundle` off for a path that armpy has found, and that no user has named.
    """
    if isinstance(source, Network):
        return NetworkModel(source)
    return ModelFile(source, trusts_bundle).parse()


class ModelFile:
    """A model's bytes as they were when it was opened, however much later they are parsed.

    Attributes:
        path: Where the file was, or None for bytes.
        external: The files of external data that are open, by their names in the model.
    """

    def __init__(self, source: FileSource, trusts_bundle: bool) -> None:
        self._given_path: Path | None = None
        if isinstance(source, str | os.PathLike):
            self._given_path = Path(source)
        elif not isinstance(source, bytes | bytearray | memoryview):
            raise ModelError(
                f"a model is a path, a file's bytes or a Network, not {type(source).__name__}"
            )
        with self._naming_the_file():
            if isinstance(source, str | os.PathLike):
                self.content = self._open(Path(source), trusts_bundle)
            else:
                self.content = Content(bytes(source))
            self.format = format_of(self.content.peek(0, _TELLING_BYTES))
            self.path = self._given_path and self._given_path.absolute()
        self.external: dict[str, Content] = {}

    def _open(self, path: Path, trusts_bundle: bool) -> Content:
        if "\0" in str(path) or path.is_char_device():
            raise OSError(errno.EINVAL, "it names no file")
        self._given_path = path = bundles.model_file(path) if trusts_bundle else path
        if path.is_file():  # refuse another kind of file before copying it
            with path.open("rb") as file:
                format_of(file.read(_TELLING_BYTES))
        return Content.at(path)

    def parse(self) -> Model:
        try:
            with self._naming_the_file():
                model = self._parsed()
        except IncompleteModelError as error:
            error.model.sources = self.sources(error.model.files)
            raise
        model.sources = self.sources(model.files)
        return model

    def _parsed(self) -> Model:
        # Each importer is loaded on demand, because its parser is slow to import.
        match self.format:
            case "armpy":
                from armpy.formats.saved.model import SavedModel

                return SavedModel(self.content)
            case "tflite":
                from armpy.formats.tflite import TfliteModel

                return TfliteModel(self.content)
            case "onnx":
                from armpy.formats.onnx import OnnxModel

                return OnnxModel(self.content, self.path, opened=self.external)

    def sources(self, external_files: Iterable[Path]) -> list[Source]:
        if self.path is None:
            return []
        data = (Source.at(each, "the model's external data") for each in external_files)
        return [Source.at(self.path, "the model itself"), *data]

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ModelError) as error:
            if (path := self._given_path) is None:
                raise
            if isinstance(error, OSError):
                raise ModelError(f"cannot read the model {path}: {error.strerror}") from None
            raise ModelError(f"{path}: {error}") from error
