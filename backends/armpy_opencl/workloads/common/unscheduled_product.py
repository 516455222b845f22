"""Runs a convolution or matrix product that is not part of a plan, and says which ones can run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armpy import (
    QueueDescriptor,
    Tensor,
    WorkloadInfo,
    layers,
)
from armpy.backend import CompositeWorkload, IBackend
from armpy_opencl.codegen.epilogue import Epilogue
from armpy_opencl.schedule.choices import split_product
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.common.elementwise import ElementwiseWorkload
from armpy_opencl.workloads.context import WorkloadContext


class UnscheduledProductWorkload(CompositeWorkload):
    """Schedules the layer by itself. The layers that pack its weights run on the device."""

    backend: WorkloadContext

    def __init__(self, queue: QueueDescriptor, backend: IBackend) -> None:
        super().__init__(queue, backend, lambda inputs, _: self._schedule(inputs))

    def _schedule(self, inputs: Sequence[Tensor]) -> Sequence[Tensor] | None:
        return self.backend.scheduler.schedule_product(self.descriptor, inputs)

    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        if (parts := split_product(descriptor)) is None:
            return f"nothing is fused into {descriptor.anchor.kind}"
        if reason := KernelWorkload.why_unsupported(descriptor, info, backend):
            return reason
        anchor, expression = parts
        [sums] = anchor.infer(info.inputs[:2])
        operands = info.inputs[2:]
        epilogue = Epilogue.of(expression, sums, operands)
        if expression.uses_index or not epilogue.code.vectorises(backend.device.target):
            return "the epilogue does not vectorise"
        if not all(access for _, access in epilogue.operands):
            return "an operand of the epilogue is broadcast over only some of the rows"
        finishing = WorkloadInfo([sums, *operands], info.outputs)
        return ElementwiseWorkload.why_unsupported(
            layers.ElementwiseDescriptor(expression), finishing, backend
        )
