"""Lists the positions of the true elements, part by part."""

from __future__ import annotations

from typing import ClassVar

from armpy import DataType, TensorInfo
from armpy.sizes import largest
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.common.rounding import ceil_div
from armpy_opencl.workloads.base import KernelWorkload


class NonZeroWorkload(KernelWorkload):
    #: Each task adds up the counts of all parts, so their number is bounded.
    most_parts: ClassVar[int]
    #: A part has at least this many elements.
    shortest_part: ClassVar[int]

    def launches(self) -> Launches:
        [x], [positions, count] = self.inputs, self.outputs
        size = x.info.size
        part_length = largest(ceil_div(size, self.most_parts), self.shortest_part)
        parts = ceil_div(size, part_length)
        tallies = self.create_scratch(TensorInfo((self.most_parts,), DataType.INT32))
        buffers = {
            "source": Buffer(x),
            "tallies": Buffer(tallies, True),
            "positions": Buffer(positions, True),
            "count": Buffer(count, True),
        }
        scalars = {"size": size, "parts": parts, "part_length": part_length}
        return [
            Launch("nonzero", {}, buffers, scalars | {"counts": counts}, parts, coarse=True)
            for counts in (1, 0)
        ]
