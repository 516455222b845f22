"""Softmax, LogSoftmax and LayerNormalization, which normalise each row along the last axis."""

from __future__ import annotations

import abc
import math
from typing import Any

import numpy as np

from armpy import (
    DataType,
    WorkloadInfo,
    layers,
)
from armpy.expressions import Symbol, call, trace, typed
from armpy_opencl.codegen.expressions import ExpressionCode
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.workloads.common.task_sizing import TaskSizing
from armpy_opencl.workloads.context import WorkloadContext

#: Below this, exp gives a subnormal float32.
_LOG_OF_LEAST_NORMAL = -87.3


def _normal_exp(x: Symbol) -> Symbol:
    """exp, with 0 in place of subnormal results, which are slow and common in masked rows."""
    vanishes = x < _LOG_OF_LEAST_NORMAL
    return call("where", vanishes, 0, call("exp", call("where", vanishes, 0, x)))


class NormalizationWorkload(TaskSizing):
    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        x = info.inputs[0]
        is_last_axis = getattr(descriptor, "axis", -1) in (-1, x.rank - 1)
        if x.dtype is not DataType.FLOAT32 or not is_last_axis:
            return "its kernel is for the last axis of float32"
        return super().why_unsupported(descriptor, info, backend)

    @abc.abstractmethod
    def width_for(self, length: int) -> int:
        """How many elements of a row of this length are read at once."""

    @abc.abstractmethod
    def launch_for(
        self, parameters: dict[str, Any], buffers: dict[str, Buffer], scalars: dict[str, Any]
    ) -> Launch:
        """Share the rows out among tasks. The scalars include `rows` and `row_length`."""

    def launches(self) -> Launches:
        [y], layer = self.outputs, self.descriptor
        if not all(y.info.shape):
            return []
        rows, length = math.prod(y.info.shape[:-1]), y.info.shape[-1]
        scalars: dict[str, Any] = {"rows": rows, "row_length": length}
        if isinstance(layer, layers.LayerNormalizationDescriptor):
            form, exp = "rms" if layer.rms else "standard", None
            scalars["eps"] = np.float32(layer.eps)
        else:
            form = "softmax" if isinstance(layer, layers.SoftmaxDescriptor) else "log_softmax"
            exp = ExpressionCode(typed(trace(_normal_exp, 1), (DataType.FLOAT32,)))
            scalars |= {"sharpness": np.float32(layer.beta), **exp.scalars}
        parameters: dict[str, Any] = {
            "form": form,
            "exp": exp,
            "factors": len(self.inputs) - 1,
            "width": self.width_for(length),
            "source_type": self.inputs[0].info.dtype,
            "result_type": y.info.dtype,
        }
        buffers = dict(zip(("source", "gamma", "beta"), map(Buffer, self.inputs), strict=False))
        buffers["result"] = Buffer(y, written=True)
        return [self.launch_for(parameters, buffers, scalars)]
