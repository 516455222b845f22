"""Layers that normalise each row of a tensor while it is in the cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy import DataType, WorkloadInfo, layers
from armpy.expressions import Symbol, call, trace, typed
from armpy_opencl.codegen.aligned import aligned_width
from armpy_opencl.codegen.expressions import ExpressionCode
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.schedule.tiles import ceil_div
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.context import WorkloadContext
from armpy_opencl.workloads.tasks import vector_width
from armpy_opencl.workloads.teams import group_size, team_size

_ELEMENTS_PER_CPU_TASK = 4096
_LOG_OF_LEAST_NORMAL = -87.3


def _normal_exp(x: Symbol) -> Symbol:
    """Gives 0 for subnormals: a masked row is full of them, and processors make them slowly."""
    vanishes = x < _LOG_OF_LEAST_NORMAL
    return call("where", vanishes, 0, call("exp", call("where", vanishes, 0, x)))


class RowWorkload(KernelWorkload):
    """Softmax, LogSoftmax and LayerNormalization."""

    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        x = info.inputs[0]
        is_last_axis = getattr(descriptor, "axis", -1) in (-1, x.rank - 1)
        if x.dtype is not DataType.FLOAT32 or not is_last_axis:
            return "its kernel is for the last axis of float32"
        return super().why_unsupported(descriptor, info, backend)

    def launches(self) -> Launches:
        [y], layer = self.outputs, self.descriptor
        if not y.info.size:
            return []
        length = y.info.shape[-1]
        rows = y.info.size // length
        scalars: dict[str, Any] = {"rows": rows, "row_length": length}
        if isinstance(layer, layers.LayerNormalizationDescriptor):
            form, exp = "rms" if layer.rms else "standard", None
            scalars["eps"] = np.float32(layer.eps)
        else:
            form = "softmax" if isinstance(layer, layers.SoftmaxDescriptor) else "log_softmax"
            exp = ExpressionCode(typed(trace(_normal_exp, 1), (DataType.FLOAT32,)))
            scalars |= {"sharpness": np.float32(layer.beta), **exp.scalars}
        on_cpu = self.device.schedule == "cpu"
        width = vector_width(self.device, DataType.FLOAT32) if on_cpu else aligned_width(length)
        parameters: dict[str, Any] = {
            "form": form,
            "exp": exp,
            "factors": len(self.inputs) - 1,
            "width": width,
            "source_type": self.inputs[0].info.dtype,
            "result_type": y.info.dtype,
        }
        buffers = dict(zip(("source", "gamma", "beta"), map(Buffer, self.inputs), strict=False))
        buffers["result"] = Buffer(y, written=True)
        if on_cpu:
            scalars["task_rows"] = task_rows = ceil_div(_ELEMENTS_PER_CPU_TASK, length)
            return [
                Launch(
                    "normalize_rows", parameters, buffers, scalars, ceil_div(rows, task_rows), True
                )
            ]
        group = group_size(self)
        scalars["team"] = team = team_size(length // width, group)
        tasks = ceil_div(rows, group // team)
        return [Launch("team_normalize_rows", parameters, buffers, scalars, tasks, group=group)]
