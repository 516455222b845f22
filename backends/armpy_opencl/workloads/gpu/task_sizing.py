"""Sizes tasks for a GPU, where each is one small block and neighbours read side by side."""

from __future__ import annotations

from armpy import (
    DataType,
)
from armpy_opencl.schedule.gpu.packing import GPU_LANES
from armpy_opencl.workloads.common.task_sizing import TaskSizing
from armpy_opencl.workloads.common.task_tiles import TaskTiles


class GpuTasks(TaskSizing):
    spread = True

    @property
    def vector_bytes(self) -> int:
        return 16

    def product_lanes(self, dtype: DataType) -> int:
        return GPU_LANES

    def task_tiles(
        self, matrix: tuple[int, int], block: tuple[int, int], reads: int = 1, shared_rows: int = 1
    ) -> TaskTiles:
        return TaskTiles(*matrix, *block)

    def image_tasks(self, tiles: int, vectors: int, cost: int) -> tuple[int, dict[str, int]]:
        return tiles * vectors, {"tiles": tiles, "channel_vectors": vectors}
