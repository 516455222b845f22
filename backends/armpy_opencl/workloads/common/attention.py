"""Attention: the buffers, parameters and scalars that the kernels of both schedules take.

kernels/common/attention_rules.cl.mako lists them.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from armpy import DataType, TensorInfo, WorkloadInfo
from armpy.layers import AttentionDescriptor, HeadLayout, UndefinedRows
from armpy.layers.transformer.attention import AttentionSizes
from armpy.sizes import at_least
from armpy.tensor import MAX_ELEMENTS
from armpy_opencl.execute.launch import Buffer, Scalar
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.context import WorkloadContext

#: The largest head that the kernels have private or local memory for.
_LARGEST_HEAD = 1024
#: The types that the kernels read and write. The others are converted around them, or expanded.
_TYPES = (DataType.FLOAT32, DataType.FLOAT16, DataType.BFLOAT16)

_MERGE_SCALARS = (
    "key_heads", "group_heads", "queries", "hidden_result", "nan_result",
    "result_batch_step", "result_head_step", "result_row_step",
)  # fmt: skip


class AttentionWorkload(KernelWorkload):
    descriptor: AttentionDescriptor

    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        n = descriptor.sizes(info.inputs)
        query, _, _, mask, bias, _, sinks = descriptor.named(info.inputs)
        if query.dtype not in _TYPES:
            return f"its kernel does not take {query.dtype}"
        if any(each and each.dtype not in (*_TYPES, DataType.BOOLEAN) for each in (mask, bias)):
            return "its kernel does not take a mask or a bias of this type"
        if sinks and sinks.dtype is not query.dtype:
            return "its kernel takes sinks of the query's type"
        if max(n.key_size, n.value_size) > _LARGEST_HEAD:
            return f"its kernel is for heads of up to {_LARGEST_HEAD}"
        if not all(each.size for each in (*info.inputs, *info.outputs)):
            return "its kernel takes no empty tensor"
        return None

    @functools.cached_property
    def sizes(self) -> AttentionSizes:
        return self.descriptor.sizes([each.info for each in self.inputs])

    def attention_buffers(self) -> dict[str, Buffer]:
        named = self.descriptor.named(self.inputs)._asdict()
        buffers = {name: Buffer(each) for name, each in named.items() if each is not None}
        return buffers | {"result": Buffer(self.outputs[0], written=True)}

    def attention_parameters(self) -> dict[str, Any]:
        layer, n = self.descriptor, self.sizes
        return {
            "key_size": int(n.key_size),
            "value_size": int(n.value_size),
            "dtype": self.inputs[0].info.dtype,
            "key_type": self.inputs[1].info.dtype,
            "capped": layer.soft_cap is not None,
            "masks": tuple((name, info.dtype) for name, info in self._masks.items()),
            "has_key_lengths": layer.has_key_lengths,
            "has_sinks": layer.has_sinks,
        }

    def attention_scalars(self) -> dict[str, Scalar]:
        layer, n = self.descriptor, self.sizes
        from_end, undefined = layer.first_position is None, layer.undefined_rows
        scalars: dict[str, Scalar] = {
            "key_heads": n.key_heads,
            "group_heads": n.group,
            "queries": n.queries,
            "key_count": n.key_count,
            "first_position": -n.queries if layer.first_position is None else layer.first_position,
            "from_end": int(from_end),
            "padded_queries": int(layer.padded_queries),
            "keys_behind": MAX_ELEMENTS if layer.window is None else layer.window - 1,
            "keys_ahead": MAX_ELEMENTS if layer.keys_ahead is None else layer.keys_ahead,
            "scale": _float(layer.score_scale(n.key_size)),
            "soft_cap": _float(layer.soft_cap or 0),
            "hidden_score": _float(layer.hidden_score),
            "hidden_result": _float(np.nan if undefined == UndefinedRows.NAN else 0),
            "nan_result": _float(0 if undefined == UndefinedRows.ZERO else np.nan),
        }
        layouts = {
            "query": (self.inputs[0], layer.query_layout),
            "keys": (self.inputs[1], layer.key_layout),
            "values": (self.inputs[2], layer.key_layout),
            "result": (self.outputs[0], layer.output_layout),
        }
        for name, (handle, layout) in layouts.items():
            _, outer, inner, size = handle.info.shape
            steps = (inner * size, size)
            head, row = steps if layout == HeadLayout.HEADS_FIRST else steps[::-1]
            scalars |= _named_steps(name, batch=outer * inner * size, head=head, row=row)
        for name, info in self._masks.items():
            shape = (1,) * (4 - info.rank) + info.shape
            # An axis that is broadcast has a step of 0.
            batch, head, row, key = (
                math.prod(shape[axis + 1 :]) * at_least(shape[axis], 2) for axis in range(4)
            )
            scalars |= _named_steps(name, batch=batch, head=head, row=row, key=key)
        return scalars

    def merge_scalars(self) -> dict[str, Scalar]:
        """Those of the scalars that a kernel needs to make the result from partial ones."""
        scalars = self.attention_scalars()
        return {name: scalars[name] for name in _MERGE_SCALARS}

    @property
    def _masks(self) -> dict[str, TensorInfo]:
        """The inputs that change the scores, in the order in which they apply."""
        inputs = self.descriptor.named([each.info for each in self.inputs])
        found = {"mask": inputs.mask, "bias": inputs.bias}
        return {name: info for name, info in found.items() if info is not None}


def _named_steps(buffer: str, **steps: int) -> dict[str, int]:
    return {f"{buffer}_{axis}_step": step for axis, step in steps.items()}


def _float(value: float) -> np.float32:
    with np.errstate(over="ignore"):
        return np.float32(value)
