"""A workload with a template of its own, which scales its input and refuses negative values."""

import numpy as np

from armpy import DataType, QueueDescriptor, TensorInfo
from armpy.layers import ElementwiseUnaryDescriptor
from armpy_opencl.compile.templates import lookup
from armpy_opencl.execute.launch import Buffer, Launch
from armpy_opencl.workloads.base import KernelWorkload

lookup.put_string(
    "test_scale.cl.mako",
    """<%def name="helpers()">
${target.function()} float ${prefix}scaled(float v) { return v * ${factor}; }
</%def><%def name="body()">
if (x[task] < 0) *fault = 1;
y[task] = ${prefix}scaled(x[task]) + step;
</%def>""",
)


VALUES = np.arange(70, dtype=np.float32)


INFO = TensorInfo(VALUES.shape, DataType.FLOAT32)


class Scale(KernelWorkload):
    factor = 2

    def launches(self):
        x, y = Buffer(self.inputs[0]), Buffer(self.outputs[0], written=True)
        parameters, tasks = {"factor": self.factor}, x.handle.info.size
        return [
            Launch("test_scale", parameters, {"x": x, "y": y}, {"step": 3}, tasks, fault="negative")
        ]


def allocated(gpu, info=INFO):
    handle = gpu.create_tensor_handle_factory().create_tensor_handle(info)
    handle.allocate()
    return handle


def scale(gpu, x, y, factor=2):
    workload = Scale(QueueDescriptor(ElementwiseUnaryDescriptor("abs"), [x], [y]), gpu)
    workload.factor = factor
    return workload


def run_scale(gpu, values=VALUES, factor=2):
    x, y = allocated(gpu), allocated(gpu)
    workload = scale(gpu, x, y, factor)
    x.copy_from(values)
    workload.post_allocation_configure()
    workload.execute()
    return y
