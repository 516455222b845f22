"""Rotary embedding, and the update of a cache."""

from __future__ import annotations

from armpy_opencl.workloads.common.cache_update import CacheUpdateWorkload
from armpy_opencl.workloads.common.rotary_embedding import RotaryEmbeddingWorkload
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks


class CpuRotaryEmbeddingWorkload(CpuTasks, RotaryEmbeddingWorkload):
    """A task turns many heads."""


class CpuCacheUpdateWorkload(CpuTasks, CacheUpdateWorkload):
    """A task copies many rows of one head."""
