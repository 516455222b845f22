"""Linear attention. One task takes a strip of one head's state through all the tokens."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy import DataType, WorkloadInfo
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.workloads.common.task_sizing import TaskSizing
from armpy_opencl.workloads.context import WorkloadContext


class LinearAttentionWorkload(TaskSizing):
    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        if any(each.dtype is not DataType.FLOAT32 for each in info.inputs):
            return "its kernel takes only float32"
        return super().why_unsupported(descriptor, info, backend)

    def launches(self) -> Launches:
        (query, keys, values, _, decay, *rates), (result, state) = self.inputs, self.outputs
        batch, tokens, heads, value_size = values.info.shape
        width = self.dividing_width(value_size)
        # On a processor, several sums at once hide the latency of each.
        counts = (1,) if self.spread else (4, 2, 1)
        vectors = next(count for count in counts if value_size // width % count == 0)
        names = ("query", "keys", "values", "first_state", "decay", "rates")
        launch = Launch(
            "linear_attention",
            {"width": width, "vectors": vectors, "has_rates": bool(rates)},
            {
                **dict(zip(names, map(Buffer, self.inputs), strict=False)),
                "result": Buffer(result, True),
                "state": Buffer(state, True),
            },
            {
                "tokens": tokens,
                "heads": heads,
                "query_heads": query.info.shape[2],
                "key_heads": keys.info.shape[2],
                "result_heads": result.info.shape[2],
                "key_size": keys.info.shape[3],
                "value_size": value_size,
                "decay_size": decay.info.shape[3],
                "scale": np.float32(self.descriptor.scale),
            },
            batch * heads * (value_size // (width * vectors)),
            coarse=True,
        )
        return [launch]
