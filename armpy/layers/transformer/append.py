"""The layer by which a `Decoder` extends its caches where they lie."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.transformer.cache_update import CacheUpdateDescriptor
from armpy.layers.transformer.head_layout import HeadLayout
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import TensorInfo


@attrs.frozen
class AppendDescriptor(Descriptor):
    """A CacheUpdate whose output a plan puts in the memory of the past cache.

    It is not public, because that is right only if nothing reads the past cache from `start` on,
    in this run or in a later one. A workload whose input and output are one handle writes only the
    new rows.

    Attributes:
        start: Where the new rows go, in every sequence.
        rows_layout: As for CacheUpdate.
    """

    input_counts = (2, 2)

    start: int
    rows_layout: HeadLayout | str = HeadLayout.HEADS_FIRST

    @property
    def update(self) -> CacheUpdateDescriptor:
        return CacheUpdateDescriptor(rows_layout=self.rows_layout, keeps_later_rows=True)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        cache, rows = inputs
        results = self.update.infer([cache, rows, TensorInfo(cache.shape[:1], "int32")])
        if not 0 <= self.start <= cache.shape[2] - self.update.new_row_count(rows):
            raise self.error(f"{cache} has no room for {rows} from row {self.start} on")
        return results

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        cache, rows = inputs
        starts = cache.network.fill(TensorInfo(cache.shape[:1], "int32"), self.start)
        return [cache.apply(self.update, rows, starts)]
