"""The report's whole-model timings, and the peak rate that they are set against."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from classifiers import CLASSIFIERS, classifier_file
from compare import benchmark_inputs, cores, working_peers
from measurement import measure, run_times
from packaged_models import packaged_models
from peers import PEERS, Arrays, Run, tinygrad_opencl

import armpy
from armpy.analysis.operation_counts import count_operations
from armpy_opencl.cl_api import cl

#: Named rows of figures, yielded one by one so that each is stored as soon as it is known.
Rows = Iterator[tuple[str, dict[str, Any]]]

#: The rounds for each of the many models beyond the first four.
_MOST_ROUNDS = 5
_BACKENDS = ["GpuAcc", "CpuRef"]

_PEAK_KERNEL = """
#pragma OPENCL FP_CONTRACT ON
{qualifier} void chains(__global float *out, float scale) {{
    {start}
    for (int i = 0; i < {steps}; i++) {{ {step} }}
    *(__global float{lanes} *)out = {total};
}}
__kernel void peak(__global float *out, float scale) {{
    chains(out + {lanes} * get_global_id(0), scale);
}}
"""


def opencl_device() -> Any:
    backend: Any = armpy.get_backend("GpuAcc")
    return backend.device


def latest_plan(session: Any) -> armpy.Plan:
    plan: armpy.Plan = session._latest.plan
    return plan


def minilm_file(variant: str = "model") -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx"))


def _exports() -> Path:
    default = platformdirs.user_cache_path("armpy") / "benchmarks"
    return Path(os.environ.get("ARMPY_EXPORTED_MODELS", default))


def exported_model(name: str) -> Path:
    """A folder that onnxruntime-genai's builder wrote or read."""
    folder = _exports() / name
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no {folder}; docs/reference/performance.md makes it")
    return folder


def sentence(length: int, batch: int = 1) -> Arrays:
    ones = np.ones((batch, length), np.int64)
    words = np.random.default_rng(0).integers(1000, 30000, ones.shape)
    return {"input_ids": words, "attention_mask": ones, "token_type_ids": 0 * ones}


def _compared(
    session: armpy.Session, peers: dict[str, Run], x: Arrays, rounds: int, avx2: Run | None = None
) -> dict[str, Any]:
    runs = {"armpy": session.run} | ({"avx2": avx2} if avx2 else {})
    results = {result.runtime: result for result in measure(peers, runs, x, rounds)}
    fastest = min((results[name] for name in peers), key=lambda result: result.median_ms)
    ours = results["armpy"]
    return ({"avx2": results["avx2"].ratio} if avx2 else {}) | {
        "ms": ours.median_ms,
        "peer": fastest.runtime,
        "peer_ms": fastest.median_ms,
        "value": ours.ratio,
        "range": ours.ratio_range,
        "error": ours.error,
        "operations": count_operations(latest_plan(session).network.layers).operations,
        "backends": list(dict.fromkeys(stage.backend.id for stage in latest_plan(session).stages)),
    }


def peak(rounds: int) -> Rows:
    """Independent chains of multiply-adds in registers, compiled as the backend's kernels are."""
    device = opencl_device()
    lanes, chains, steps, tasks = max(device.target.lanes, 2), range(12), 100_000, 64 * cores()
    group: tuple[int] | None = (1,)
    if not device.is_cpu:  # a GPU hides latency with thousands of work-items a compute unit
        steps, tasks, group = 4000, 8192 * device.compute_units, None
    source = _PEAK_KERNEL.format(
        qualifier=device.target.function(inlined=False),
        lanes=lanes,
        steps=steps,
        start=" ".join(
            f"float{lanes} a{i} = *(__global float{lanes} *)out + {i}.0f;" for i in chains
        ),
        step=" ".join(f"a{i} = a{i} * scale + scale;" for i in chains),
        total=" + ".join(f"a{i}" for i in chains),
    )
    kernel = cl.Program(device.context, source).build().peak
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    out = cl.Buffer(device.context, flags, hostbuf=np.zeros(tasks * lanes, np.float32))

    def run(_: Arrays) -> Arrays:
        kernel(device.queue, (tasks,), group, out, np.float32(0.5)).wait()
        return {}

    best_ms = min(run_times(run, {}, 0.2 * rounds, 3))
    yield "float32", {"value": 2 * lanes * len(chains) * steps * tasks / best_ms / 1e6}


def _beside_every_peer(model: Path, x: Arrays | None, rounds: int) -> dict[str, Any]:
    """A processor with AVX-512 also runs the kernels that one without it would get."""
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(armpy.load(model, backends=_BACKENDS))
        x = x or benchmark_inputs(model, session)
        narrow = None
        if opencl_device().target.name == "avx512":
            options = {"GpuAcc": {"target": "avx2"}}
            narrow = stack.enter_context(armpy.load(model, backends=_BACKENDS, options=options)).run
        return _compared(session, working_peers(model, x, cores()), x, rounds, narrow)


def headline(rounds: int) -> Rows:
    for name in CLASSIFIERS:
        yield name, _beside_every_peer(classifier_file(name), None, rounds)
    yield "minilm", _beside_every_peer(minilm_file(), sentence(128), rounds)


def models(rounds: int) -> Rows:
    """Each model in ARMPY_TEST_MODELS."""
    folder = os.environ.get("ARMPY_TEST_MODELS")
    for model in sorted(Path(folder).iterdir()) if folder else ():
        if any(model.suffix in peer.suffixes for peer in PEERS):
            yield model.stem, _beside_every_peer(model, None, min(rounds, _MOST_ROUNDS))


def packages(rounds: int) -> Rows:
    for title, model, x in packaged_models():
        yield title, _beside_every_peer(model, x, min(rounds, _MOST_ROUNDS))


def transformers(rounds: int) -> Rows:
    """MiniLM in 8 bits, and the files that export_transformers.py has written."""
    rounds = min(rounds, _MOST_ROUNDS)
    quantized = minilm_file("model_quantized")
    yield "minilm_int8", _beside_every_peer(quantized, sentence(128), rounds)
    for name in ("dinov2-small", "wav2vec2-base"):
        if (model := _exports() / f"{name}.onnx").exists():
            yield name, _beside_every_peer(model, None, rounds)


def tinygrad(rounds: int) -> Rows:
    os.environ.update(DEV="CL", PARALLEL="0")  # worker processes would choose their own platform
    version = importlib.metadata.version("tinygrad")
    for name in ("resnet18", "mobilenet_v2"):
        model = classifier_file(name)
        with armpy.load(model, backends=["GpuAcc"]) as session:
            x = benchmark_inputs(model, session)
            run = tinygrad_opencl(model, opencl_device().context.devices[0])
            run(x)  # the first call compiles, and the second, in `measure`, is captured
            yield name, _compared(session, {f"tinygrad {version}": run}, x, min(rounds, 3))


def reference(rounds: int) -> Rows:
    model = classifier_file("resnet50")
    with armpy.load(model, backends=["CpuRef"]) as session:
        times = run_times(session.run, benchmark_inputs(model, session), 0, rounds + 1)[1:]
    yield "ResNet-50 on CpuRef, ms", summary(times)


def summary(values: list[float]) -> dict[str, Any]:
    return {"value": statistics.median(values), "range": (min(values), max(values))}
