"""The workloads of every layer but the products."""

from __future__ import annotations

from armpy import Descriptor, IWorkload, layers
from armpy_opencl.workloads import elementwise, movement, reductions, resampling, rows, sequential

WORKLOADS: dict[type[Descriptor], type[IWorkload]] = {
    layers.ConcatDescriptor: movement.ConcatWorkload,
    layers.CumSumDescriptor: sequential.CumSumWorkload,
    layers.ElementwiseDescriptor: elementwise.ElementwiseWorkload,
    layers.GatherDescriptor: movement.GatherWorkload,
    layers.LayerNormalizationDescriptor: rows.RowWorkload,
    layers.LogSoftmaxDescriptor: rows.RowWorkload,
    layers.Pooling2dDescriptor: reductions.PoolingWorkload,
    layers.ReduceDescriptor: reductions.ReduceWorkload,
    layers.ResampleDescriptor: resampling.ResampleWorkload,
    layers.ReshapeDescriptor: movement.ReshapeWorkload,
    layers.SoftmaxDescriptor: rows.RowWorkload,
    layers.ScatterNdDescriptor: sequential.ScatterRowsWorkload,
    layers.StridedCopyDescriptor: movement.StridedCopyWorkload,
    layers.TopKDescriptor: sequential.TopKWorkload,
}
