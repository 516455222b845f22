"""Prints the table of docs/guide/half-precision.md for the float models in ARMPY_TEST_MODELS."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from compare import benchmark_inputs
from measurement import largest_error
from peers import Arrays
from speeds import latest_plan

import armpy


def _run(model: Path, precision: str) -> tuple[Arrays, int, int]:
    """The outputs on the model's sample, and the bytes of constants and of activations."""
    options = {"GpuAcc": {"precision": precision, "single_launch": False}}  # compiles less
    with armpy.load(model, backends=["GpuAcc", "CpuRef"], options=options) as session:
        outputs = session.run(benchmark_inputs(model, session))
        plan = latest_plan(session)
    layers = [layer for stage in plan.stages for layer in stage.network.layers]
    constants = {x.constant.key: x.info.nbytes for one in layers for x in one.inputs if x.constant}
    return outputs, sum(constants.values()), plan.arena_bytes


def _mean_error(near: Arrays, exact: Arrays) -> float:
    return max(float(abs(near[k] - v).mean() / (abs(v).max() or 1)) for k, v in exact.items())


def _float_models() -> list[Path]:
    if not (folder := os.environ.get("ARMPY_TEST_MODELS")):
        sys.exit("Name some models, or set ARMPY_TEST_MODELS.")
    entries = json.loads((Path(folder) / "manifest.json").read_text())
    return [
        Path(folder) / each["file"] for each in entries if each["precision"].startswith("float")
    ]


if __name__ == "__main__":
    print("| Model | Largest error | Mean error | Weights | Activations |\n|---|---|---|---|---|")
    for path in list(map(Path, sys.argv[1:])) or sorted(_float_models()):
        (exact, *full), (near, *half) = _run(path, "float32"), _run(path, "float16")
        sizes = " | ".join(f"{new / old:.0%}" for new, old in zip(half, full, strict=True))
        errors = f"{largest_error(near, exact):.1e} | {_mean_error(near, exact):.1e}"
        print(f"| {path.stem} | {errors} | {sizes} |", flush=True)
