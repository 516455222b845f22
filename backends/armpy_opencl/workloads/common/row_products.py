"""A matrix product whose second operand lies transposed."""

from __future__ import annotations

import math

from armpy_opencl.execute.launch import Launches
from armpy_opencl.workloads.common.epilogue import EpilogueWorkload

#: So many rows of the input share a task, and with it each row of the second operand.
_SHARED_ROWS = 16


class RowProductsWorkload(EpilogueWorkload):
    def launches(self) -> Launches:
        *batch, rows, filters = self.descriptor.sums.shape
        depth = self.inputs[0].info.shape[-1]
        tiles = self.task_tiles((rows, filters), (1, self.lanes), depth // self.lanes, _SHARED_ROWS)
        scalars, tasks = {**tiles.scalars, "depth": depth}, tiles.count * math.prod(batch)
        return [self.epilogue_launch("row_products", {}, scalars, tasks)]
