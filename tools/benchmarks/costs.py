"""The report's other costs: a run's overhead, and batches."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from classifiers import classifier_file
from compare import cores
from measurement import measure, run_times
from peers import Arrays, Run, onnx_runtime
from speeds import Rows, latest_plan, opencl_device, summary

import armpy
from armpy_opencl.cl_api import cl


def _ratio(run: Run, baseline: Run, x: Arrays, rounds: int) -> dict[str, Any]:
    result = measure({"baseline": baseline}, {"armpy": run}, x, rounds)[-1]
    return {"value": result.ratio, "range": result.ratio_range}


def _doubling_model(shape: tuple[int, ...]) -> Any:
    """The bytes of an ONNX model that multiplies by 2."""
    vector = f"float[{','.join(map(str, shape))}]"
    return onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        twice ({vector} x) => ({vector} y) <float two = {{2}}> {{ y = Mul(x, two) }}"""
    ).SerializeToString()


def overhead(rounds: int) -> Rows:
    x = np.linspace(-1, 1, 1024, dtype=np.float32)
    network = armpy.Network()
    network.add_output("y", network.add_input("x", armpy.TensorInfo(x.shape)) * 2)
    context = opencl_device().context
    queue = cl.CommandQueue(context)
    source = """__kernel void twice(__global const float *x, __global float *y) {
        y[get_global_id(0)] = 2 * x[get_global_id(0)];
    }"""
    kernel = cl.Program(context, source).build().twice
    given, result = (cl.Buffer(context, cl.mem_flags.READ_WRITE, x.nbytes) for _ in range(2))
    kernel.set_args(given, result)

    def bare(inputs: Arrays) -> Arrays:
        y = np.empty_like(x)
        written = cl.enqueue_copy(queue, given, inputs["x"], is_blocking=False)
        cl.enqueue_nd_range_kernel(queue, kernel, x.shape, None)
        cl.enqueue_copy(queue, y, result)
        del written  # dropping this event waits for it, so it is held until here
        return {"y": y}

    with armpy.load(network, backends=["GpuAcc"]) as session:
        row = _ratio(session.run, bare, {"x": x}, rounds)
        times = [1000 * np.median(run_times(session.run, {"x": x}, 0.1, 1)) for _ in range(rounds)]
        peer = onnx_runtime(_doubling_model(x.shape), cores())
        beside_peer = _ratio(session.run, peer, {"x": x}, rounds)
    yield "A one-layer network's run, µs", summary(times)
    yield "A one-layer network's run over ONNX Runtime's", beside_peer
    yield "A one-layer network's run over a bare pyopencl write, launch and read", row


def batch(rounds: int) -> Rows:
    model = onnx.load(classifier_file("resnet18"))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    one, ten = (armpy.load(model.SerializeToString(), backends=["GpuAcc"]) for _ in range(2))
    x = np.random.default_rng(0).standard_normal((10, 3, 224, 224), np.float32)
    row = _ratio(lambda _: ten.run(x), lambda _: one.run(x[:1]), {}, rounds)
    yield "ResNet-18's time at batch 10 over batch 1", row
    growth = latest_plan(ten).arena_bytes / latest_plan(one).arena_bytes
    yield "ResNet-18's activation memory at batch 10 over batch 1", summary([growth])
