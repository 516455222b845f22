"""The workloads of every layer but the products."""

from __future__ import annotations

from armpy import Descriptor, IWorkload, layers
from armpy_opencl.workloads import elementwise, movement, reductions

WORKLOADS: dict[type[Descriptor], type[IWorkload]] = {
    layers.ConcatDescriptor: movement.ConcatWorkload,
    layers.ElementwiseDescriptor: elementwise.ElementwiseWorkload,
    layers.GatherDescriptor: movement.GatherWorkload,
    layers.Pooling2dDescriptor: reductions.PoolingWorkload,
    layers.ReduceDescriptor: reductions.ReduceWorkload,
    layers.ReshapeDescriptor: movement.ReshapeWorkload,
    layers.StridedCopyDescriptor: movement.StridedCopyWorkload,
}
