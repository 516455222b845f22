"""The runtimes that armpy is compared with, each behind the same call."""

from __future__ import annotations

import ctypes
import importlib.metadata
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from armpy.tensor import Array

Arrays = dict[str, Array]
#: One whole inference: from the caller's arrays to arrays that the caller owns, both by name.
Run = Callable[[Arrays], Arrays]


def onnx_runtime(model: Path, threads: int, outputs: list[str] | None = None) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = outputs or [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _litert(model: Path, threads: int) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    sources = {each["name"]: each["index"] for each in interpreter.get_input_details()}
    results = {each["name"]: each["index"] for each in interpreter.get_output_details()}
    shapes = {each["name"]: tuple(each["shape"]) for each in interpreter.get_input_details()}

    def run(inputs: Arrays) -> Arrays:
        for name, array in inputs.items():
            if shapes[name] != array.shape:
                shapes[name] = array.shape
                interpreter.resize_tensor_input(sources[name], array.shape)
                interpreter.allocate_tensors()
        for name, array in inputs.items():
            interpreter.set_tensor(sources[name], array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in results.items()}

    return run


def _openvino(model: Path, threads: int) -> Run:
    if importlib.util.find_spec("openvino_telemetry"):
        raise ImportError("it would report usage over the network; uninstall openvino-telemetry")
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bfloat16 where the processor has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    request = compiled.create_infer_request()
    positions = {name: at for at, port in enumerate(compiled.outputs) for name in port.get_names()}

    def run(inputs: Arrays) -> Arrays:
        outputs = request.infer(inputs).to_tuple()
        return {name: outputs[position] for name, position in positions.items()}

    return run


@attrs.frozen
class Peer:
    name: str
    distribution: str
    suffixes: tuple[str, ...]
    #: Takes the model's file and the number of threads.
    load: Callable[[Path, int], Run]
    #: Whether it is also timed with one thread, which is its default and can be its fastest.
    also_on_one_thread: bool = False

    @property
    def version(self) -> str:
        return importlib.metadata.version(self.distribution)


#: A format's own runtime comes first, because the first that loads gives the expected outputs.
PEERS = (
    Peer("ONNX Runtime", "onnxruntime", (".onnx",), onnx_runtime),
    Peer("LiteRT XNNPACK", "ai-edge-litert", (".tflite",), _litert, also_on_one_thread=True),
    Peer("OpenVINO f32", "openvino", (".onnx",), _openvino),
)


def tinygrad_opencl(model: Path, device: Any) -> Run:
    """tinygrad's OpenCL backend, jitted and untuned, on the given pyopencl device."""
    from tinygrad import Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner
    from tinygrad.runtime import ops_cl

    # tinygrad has no setting for the platform, but takes its devices from this list.
    ops_cl.CLDevice.device_ids = [ctypes.cast(device.int_ptr, ops_cl.cl.cl_device_id)]
    runner = OnnxRunner(model).to("CL")
    jitted = TinyJit(lambda **tensors: {k: v.realize() for k, v in runner(tensors).items()})

    def run(inputs: Arrays) -> Arrays:
        tensors = {name: Tensor(array, device="CL").realize() for name, array in inputs.items()}
        return {name: tensor.numpy() for name, tensor in jitted(**tensors).items()}

    return run
