"""GpuAcc against an OpenCL device's peak and against cuDNN: `python tools/benchmarks/gpu.py`."""

from __future__ import annotations

import importlib.util
import math
import os
import statistics
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import onnx
import speeds
import typer
from classifiers import classifier_file
from measurement import measure, run_times
from peers import Arrays, Run
from rich import box
from rich.console import Console
from rich.table import Table

import armpy
from armpy.sizes import example
from armpy_opencl.schedule import descriptors

_HOT_KERNELS = 12
#: Events time kernels only where each layer is a launch of its own.
_SEPARATE_LAUNCHES = {"GpuAcc": {"single_launch": False}}

_console = Console(markup=False, highlight=False)


def _operations(workload: Any) -> int:
    """Two for each multiply-add that the kernel makes, without its padding and epilogue."""
    layer, inputs = example((workload.descriptor, [each.info for each in workload.inputs]))
    if isinstance(layer, descriptors.GpuProductDescriptor):
        depth = inputs[0].shape[-1] // (layer.geometry.groups if layer.geometry else 1)
        return int(2 * layer.sums.size * math.prod(layer.window) * depth)
    if isinstance(layer, descriptors.TiledConvolutionDescriptor):
        return 2 * layer.sums.size * math.prod(layer.window) * layer.depth
    if isinstance(layer, descriptors.TiledDepthwiseDescriptor):
        return 2 * layer.sums.size * math.prod(inputs[1].shape[:2])
    if isinstance(layer, descriptors.TiledMatMulDescriptor):
        return int(2 * layer.sums.size * inputs[0].shape[-1])
    return 0


def _profile(session: Any, x: Arrays, rounds: int) -> list[tuple[Any, float]]:
    """Each workload that runs kernels, with its median seconds on the device."""
    session.run(x)
    [stage] = session._latest.stages
    timer = stage.create_timer()
    seconds = np.median([[each.seconds for each in timer()] for _ in range(rounds)], axis=0)
    timed = zip(stage.workloads, seconds, strict=True)
    return [(workload, own) for workload, own in timed if getattr(workload, "bound", None)]


def _print_hot_kernels(title: str, profile: list[tuple[Any, float]], peak: float) -> None:
    seconds: Any = Counter()
    operations: Any = Counter()
    counts: Any = Counter()
    for workload, own in profile:
        shapes = example((workload.inputs[0].info.shape, workload.outputs[0].info.shape))
        key = (workload.bound[0].owner.template, *("x".join(map(str, each)) for each in shapes))
        seconds[key] += own
        operations[key] += _operations(workload)
        counts[key] += 1
    columns = ("Kernel", "Input", "Output", "Layers", "ms", "Of time", "Of peak")
    table = Table(*columns, title=title, box=box.SIMPLE, collapse_padding=True)
    for key, own in seconds.most_common(_HOT_KERNELS):
        share = f"{operations[key] / own / peak:.0%}" if operations[key] else ""
        table.add_row(
            *key, str(counts[key]), f"{1e3 * own:.3f}", f"{own / seconds.total():.0%}", share
        )
    _console.print(table)


def _matrix_product(size: int, peak: float, rounds: int) -> None:
    x, weights = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    network = armpy.Network()
    network.add_output("y", network.add_input("x", armpy.TensorInfo(x.shape)) @ weights)
    with armpy.load(network, ["GpuAcc"], _SEPARATE_LAUNCHES) as session:
        seconds = sum(own for _, own in _profile(session, {"x": x}, rounds))
    share = 2 * size**3 / seconds / peak
    _console.print(
        f"Matrix product of side {size}: {1e3 * seconds:.3f} ms, {share:.0%} of the peak."
    )


def _cudnn(device_name: str) -> Run | None:
    """The same ResNet-50 in PyTorch, if it has a CUDA device of this name."""
    if not all(map(importlib.util.find_spec, ("torch", "timm"))):
        return None
    timm, torch = map(importlib.import_module, ("timm", "torch"))
    names = [torch.cuda.get_device_name(at) for at in range(torch.cuda.device_count())]
    if device_name not in names:
        return None
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    where = torch.device("cuda", names.index(device_name))
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval().to(where)

    def run(inputs: Arrays) -> Arrays:
        with torch.inference_mode():
            return {"logits": model(torch.from_numpy(inputs["input"]).to(where)).cpu().numpy()}

    return run


def _write_with_free_sizes(path: Path) -> None:
    model = onnx.load(classifier_file("resnet50"))
    batch, _, height, width = model.graph.input[0].type.tensor_type.shape.dim
    batch.dim_param, height.dim_param, width.dim_param = "batch", "height", "width"
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, path)


def _resnet(model: Path, x: Arrays, cudnn: Run | None, peak: float, rounds: int) -> None:
    title = f"ResNet-50 at batch {len(x['input'])}"
    with armpy.load(model, backends=["GpuAcc"], options=_SEPARATE_LAUNCHES) as session:
        _print_hot_kernels(title, _profile(session, x, rounds), peak)
    with armpy.load(model, backends=["GpuAcc"]) as session:
        if cudnn is None:
            times = run_times(session.run, x, 0.25 * rounds, rounds + 1)[1:]
            _console.print(f"{title}: {statistics.median(times):.2f} ms.")
            return
        theirs, ours = measure({"cuDNN": cudnn}, {"armpy": session.run}, x, rounds)
    _console.print(
        f"{title}: {ours.median_ms:.2f} ms, {ours.ratio:.2f} times PyTorch's "
        f"{theirs.median_ms:.2f} ms, with a difference of {ours.error:.1e}."
    )


def main(
    device: Annotated[
        str | None, typer.Option(help="Part of a device's name, or PLATFORM:DEVICE.")
    ] = None,
    batch: Annotated[
        list[int] | None, typer.Option(min=1, help="Repeatable. The default is 1 and 32.")
    ] = None,
    image: Annotated[int, typer.Option(min=1, help="The side of ResNet-50's input.")] = 224,
    matrix: Annotated[int, typer.Option(min=2, help="The side of the large product.")] = 4096,
    rounds: Annotated[int, typer.Option(min=1, help="Repeats of each measurement.")] = 5,
) -> None:
    """Measure the float32 peak, the hot kernels' shares of it, and ResNet-50 beside cuDNN."""
    if device:
        os.environ["PYOPENCL_CTX"] = device
    try:
        chosen = speeds.opencl_device()
    except armpy.ArmpyError as error:
        raise typer.BadParameter(str(error)) from None
    _console.print(f"{chosen.name}, driver {chosen.cl.driver_version}, {chosen.schedule} schedules")
    if chosen.is_cpu:
        _console.print("This device is a processor, so these figures say nothing about a GPU.")
    peak = 1e9 * dict(speeds.peak(rounds))["float32"]["value"]
    _console.print(f"Measured float32 peak: {peak / 1e9:.0f} GFLOP/s.")
    _matrix_product(matrix, peak, rounds)
    if (cudnn := _cudnn(chosen.cl.name.strip())) is None:
        _console.print(
            "No comparison with cuDNN: it needs torch with CUDA on this device, and timm."
        )
    with tempfile.TemporaryDirectory() as folder:
        _write_with_free_sizes(model := Path(folder) / "resnet50.onnx")
        for count in batch or (1, 32):
            images = np.random.default_rng(0).standard_normal((count, 3, image, image), np.float32)
            _resnet(model, {"input": images}, cudnn, peak, rounds)


if __name__ == "__main__":
    typer.run(main)
