"""The product with each token's own experts. It reads their matrices as the model stores them."""

from __future__ import annotations

from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.workloads.common.task_sizing import TaskSizing

#: How many units share each load of the activations.
_UNITS = 4


class ExpertMatMulWorkload(TaskSizing):
    def launches(self) -> Launches:
        (x, picks, *matrices), [y], layer = self.inputs, self.outputs, self.descriptor
        experts, units, *_, block_length = matrices[0].info.shape
        depth, width = x.info.shape[2], self.dividing_width(block_length)
        # A step reads a vector of weights, so it counts as one read.
        tiles = self.task_tiles((picks.info.size, units), (1, _UNITS), reads=int(depth) // 16 + 1)
        types = tuple(each.info.dtype for each in matrices)
        launch = Launch(
            "expert_matmul",
            {"bits": layer.bits, "width": width, "units": _UNITS, "types": types},
            {
                "x": Buffer(x),
                "picks": Buffer(picks),
                **dict(zip(("weights", "scales", "zeros"), map(Buffer, matrices), strict=False)),
                "result": Buffer(y, True),
            },
            {
                **tiles.scalars,
                "experts": experts,
                "depth": depth,
                "blocks": depth // layer.block_size if layer.bits else 1,
                "block_length": block_length,
                "shared_rows": picks.info.shape[1] // x.info.shape[1],
            },
            tiles.count,
            coarse=True,
            fault=f"{layer.kind}: an index is out of range for an axis of size {experts}",
        )
        return [launch]
