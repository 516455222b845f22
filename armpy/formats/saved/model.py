"""A saved file as a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from armpy.caches import entries
from armpy.formats.common.content import Content
from armpy.formats.model import Entry
from armpy.formats.recorded_model import RecordedModel
from armpy.formats.saved.container import Reader, blaming_the_file
from armpy.formats.saved.summary import Summary
from armpy.formats.signatures import signatures_of
from armpy.network.recording import Recording

_Answer = TypeVar("_Answer")


class _Manifest:
    """Reads a file's manifest when first asked. A start with a warm plan cache never asks."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._read: tuple[Summary, list[Sequence[Recording]]] | None = None

    def summary(self) -> Summary:
        return self._parts()[0]

    def recordings(self, graph: int) -> Sequence[Recording]:
        return self._parts()[1][graph]

    def _parts(self) -> tuple[Summary, list[Sequence[Recording]]]:
        from armpy.formats.saved.network_reader import read_manifest  # cattrs is slow to import

        if self._read is None:
            with blaming_the_file():
                self._read = read_manifest(self._reader)
        return self._read


class _LazyRecordings(Sequence[Recording]):
    def __init__(self, manifest: _Manifest, graph: int) -> None:
        self._manifest, self._graph = manifest, graph

    def __len__(self) -> int:
        return len(self._manifest.recordings(self._graph))

    def __getitem__(self, position: Any) -> Any:
        return self._manifest.recordings(self._graph)[position]


class _SavedGraph(RecordedModel):
    refusal = (
        "the model was not saved for {request}, only for where {conditions}. "
        "Convert the original model again with these shapes and values too"
    )

    def __init__(self, manifest: _Manifest, summary: Summary, graph: int) -> None:
        super().__init__(_LazyRecordings(manifest, graph))
        self.inputs, self.outputs = summary.graphs[graph]


class SavedModel(_SavedGraph):
    def __init__(self, content: Content | bytes) -> None:
        reader = Reader(content)
        self._content, self.content_key = reader.content, reader.checksum.hex()
        manifest = _Manifest(reader)
        summary = entries.remembered(("summary", self.content_key), manifest.summary)
        super().__init__(manifest, summary, 0)
        graphs = [None, *(_SavedGraph(manifest, summary, x) for x in range(1, len(summary.graphs)))]
        with blaming_the_file():
            self.entries = {
                key: Entry(graphs[graph], inputs, outputs)
                for key, (graph, inputs, outputs) in summary.signatures.items()
            }
            signatures_of(self)  # each must name inputs and outputs that its graph has
        self.optional_inputs, self.input_aliases = summary.optional_inputs, summary.input_aliases
        self.metadata, self.saved_shapes = summary.metadata, summary.shapes

    def remembered(self, question: object, answer: Callable[[], _Answer]) -> _Answer:
        return entries.remembered((question, self.content_key, self.inputs), answer)

    def __reduce__(self) -> tuple[type, tuple[Content]]:
        return type(self), (self._content,)
