"""Weighted sums of slices along one axis, which Resize is made of."""

from __future__ import annotations

from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.tasks import Tiles, around, vector_width

#: The taps of linear and cubic interpolation get programs of their own.
_UNROLLED_TAPS = (2, 4)


class ResampleWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x, sources, weights], [y] = self.inputs, self.outputs
        dtype, (picks, taps) = y.info.dtype, sources.info.shape
        _, size, inner = around(x.info.shape, self.descriptor.axis)
        width = vector_width(self.device, dtype) if inner > 1 else 1
        tiles = Tiles.of(self.device, (y.info.size // inner, inner), (1, width))
        launch = Launch(
            "resample",
            {
                "source_type": x.info.dtype,
                "dtype": dtype,
                "width": width,
                "unrolled": taps if taps in _UNROLLED_TAPS else 0,
            },
            {
                "source": Buffer(x),
                "indices": Buffer(sources),
                "weights": Buffer(weights),
                "result": Buffer(y, True),
            },
            {**tiles.scalars, "size": size, "picks": picks, "taps": taps},
            tiles.count,
            coarse=True,
        )
        return [launch]
