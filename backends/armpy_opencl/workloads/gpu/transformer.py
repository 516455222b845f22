"""Rotary embedding, and the update of a cache."""

from __future__ import annotations

from armpy_opencl.workloads.common.cache_update import CacheUpdateWorkload
from armpy_opencl.workloads.common.rotary_embedding import RotaryEmbeddingWorkload
from armpy_opencl.workloads.gpu.task_sizing import GpuTasks


class GpuRotaryEmbeddingWorkload(GpuTasks, RotaryEmbeddingWorkload):
    """A work-item turns one vector of pairs."""


class GpuCacheUpdateWorkload(GpuTasks, CacheUpdateWorkload):
    """A work-item copies one vector."""
