"""Pools the bins of regions. The result is a matrix with a row of channels for each bin."""

from __future__ import annotations

import math
from typing import ClassVar

from armpy_opencl.execute.launch import Buffer, Launch, Launches, typed_scalar
from armpy_opencl.schedule.common.typical_sizes import typical
from armpy_opencl.workloads.common.task_sizing import TaskSizing

#: A usual bin has four samples of four pixels each.
_USUAL_READS = 16


class RoiAlignWorkload(TaskSizing):
    #: How many vectors of channels share the work of locating a sample, if there are that many.
    most_vectors: ClassVar[int]

    def launches(self) -> Launches:
        [x, regions, owners], [y], layer = self.inputs, self.outputs, self.descriptor
        (batch, height, image_width, channels), dtype = x.info.shape, x.info.dtype
        width = self.vector_width(dtype)
        vectors = self.most_vectors if typical(channels) >= self.most_vectors * width else 1
        matrix = (math.prod(y.info.shape[:3]), channels)
        tiles = self.task_tiles(matrix, (1, vectors * width), _USUAL_READS)
        launch = Launch(
            "roi_align",
            {"dtype": dtype, "width": width, "vectors": vectors, "maximum": layer.maximum},
            {
                "source": Buffer(x),
                "regions": Buffer(regions),
                "owners": Buffer(owners),
                "result": Buffer(y, True),
            },
            {
                **tiles.scalars,
                "batch": batch,
                "height": height,
                "image_width": image_width,
                "bin_rows": layer.bins[0],
                "bin_columns": layer.bins[1],
                "spatial_scale": typed_scalar(layer.spatial_scale, dtype.numpy),
                "sampling_ratio": layer.sampling_ratio,
                "half_pixel": int(layer.half_pixel),
            },
            tiles.count,
            coarse=True,
            fault=f"{layer.kind}: an index is out of range for an axis of size {batch}",
        )
        return [launch]
