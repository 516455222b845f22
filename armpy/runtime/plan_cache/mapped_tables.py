"""Leaves large embedding tables in the cache's file of weights, since a run reads few rows of them.

A row takes memory only once it has been read. The system can take that back, and processes that
serve one model share it.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import cast

import numpy as np

from armpy import layers
from armpy.backend.plan_caching import CachesPlans
from armpy.network import Tensor
from armpy.optimizer import Plan, Stage
from armpy.runtime.plan_cache import weights
from armpy.runtime.plan_cache.host_weights import HostWeight


def map_tables(
    plan: Plan, file: weights.WeightsFile
) -> tuple[list[HostWeight], list[Callable[[], None]]]:
    """The tables that could be mapped, and the jobs that check them for damage."""
    tables: list[HostWeight] = []
    checks: list[Callable[[], None]] = []
    for stage in plan.stages if sys.platform == "linux" else ():
        for key, table in _large_tables(stage).items():
            if (mapping := file.mapped(key, nbytes := table.info.nbytes)) is None:
                continue
            memory = np.frombuffer(mapping, np.uint8)
            if handle := cast(CachesPlans, stage.backend).borrow_weights(table.info, memory):
                tables.append(HostWeight(key, table, stage.backend, handle, memory[:nbytes]))
                checks.append(functools.partial(file.check, key, mapping, nbytes))
    return tables, checks


def _large_tables(stage: Stage) -> dict[bytes, Tensor]:
    """By their keys, the large constants that only Gathers read."""
    gathered, others = {}, set()
    for layer in stage.network.layers:
        for position, tensor in enumerate(layer.inputs):
            if tensor.constant and tensor.info.nbytes >= weights.LEAST_MAPPED_BYTES:
                if isinstance(layer.descriptor, layers.GatherDescriptor) and position == 0:
                    gathered[tensor.constant.key] = tensor
                else:
                    others.add(tensor.constant.key)
    return {key: table for key, table in gathered.items() if key not in others}
