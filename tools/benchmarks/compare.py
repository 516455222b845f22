"""Times armpy beside its peers on the same cores: `python tools/benchmarks/compare.py --help`."""

from __future__ import annotations

import json
import os
import platform
from pathlib import Path
from typing import Annotated, Any

import attrs
import cpuinfo
import numpy as np
import typer
from classifiers import CLASSIFIERS, classifier_file
from measurement import Result, measure
from peers import PEERS, Arrays, Run
from rich import box
from rich.console import Console
from rich.table import Table

import armpy
from armpy.analysis.sample_inputs import sample_inputs
from armpy.formats import read_model

_notes = Console(stderr=True, markup=False, highlight=False)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def benchmark_inputs(model: Path, session: armpy.Session) -> Arrays:
    """The sample beside the model if there is one; else seeded values, with free sizes of 1."""
    if (sample := model.with_suffix(".npz")).exists():
        with np.load(sample) as arrays:
            return {key.removeprefix("in:"): arrays[key] for key in arrays if key.startswith("in:")}
    shapes = {
        name: [size if isinstance(size, int) else 1 for size in spec.shape or ()]
        for name, spec in session.inputs.items()
    }
    return sample_inputs(read_model(model), shapes=shapes)


def working_peers(model: Path, inputs: Arrays, threads: int) -> dict[str, Run]:
    runs = {}
    for peer in PEERS:
        if model.suffix not in peer.suffixes:
            continue
        counts = {f"{peer.name} {peer.version}": threads}
        if peer.also_on_one_thread and threads > 1:
            counts[f"{peer.name} {peer.version}, 1 thread"] = 1
        for name, count in counts.items():
            try:
                run = peer.load(model, count)
                run(inputs)
            except Exception as error:  # each peer has exception types of its own
                _notes.print(f"{model.name}: left out {name}: {error}")
            else:
                runs[name] = run
    if not runs:
        raise armpy.UnsupportedError(f"no peer runs {model.name}; install the `bench` extra")
    return runs


def _table(results: dict[str, list[Result]]) -> Table:
    table = Table("Model", "Runtime", box=box.MARKDOWN)
    for heading in ("Median ms", "Ratio", "Ratio's range", "Largest error"):
        table.add_column(heading, justify="right")
    for model, rows in results.items():
        for row in rows:
            spread = "{:.2f}-{:.2f}".format(*row.ratio_range)
            figures = f"{row.median_ms:.3f}", f"{row.ratio:.2f}", spread, f"{row.error:.1e}"
            table.add_row(model, row.runtime, *figures)
    return table


def compare(
    models: Annotated[
        list[str] | None,
        typer.Argument(help=f"ONNX or TFLite files, or of {', '.join(CLASSIFIERS)} (the default)."),
    ] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(help="A backend to time by itself; repeatable. The default is GpuAcc."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Turns that each runtime gets.")] = 7,
    threads: Annotated[int, typer.Option(min=1, help="Threads for each peer.")] = cores(),
    json_file: Annotated[
        Path | None, typer.Option("--json", help="Also write the results to this file.")
    ] = None,
) -> None:
    """Time whole runs of armpy and its peers, in interleaved rounds, and compare their outputs.

    A ratio is a time over the fastest peer's in the same round. An error is the largest
    difference from the first peer, over its largest output. Inputs are seeded, unless NAME.npz
    lies beside the model with keys `in:INPUT`.
    """
    hardware: dict[str, Any] = {
        "Processor": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
        "Cores": cores(),
        "Threads for each peer": threads,
    }
    results, failed = {}, False
    for name in models or CLASSIFIERS:
        model = classifier_file(name) if name in CLASSIFIERS else Path(name)
        _notes.print(f"{model.name}: compiling and timing")
        try:
            sessions = [armpy.load(model, backends=[each]) for each in backend or ["GpuAcc"]]
            inputs = benchmark_inputs(model, sessions[0])
            ours = {f"armpy {each.backends[0].id}": each.run for each in sessions}
            results[model.name] = measure(
                working_peers(model, inputs, threads), ours, inputs, rounds
            )
        except armpy.ArmpyError as error:
            _notes.print(f"{model.name}: {error}")
            failed = True
        else:
            hardware |= {each.backends[0].id: each.backends[0].device_name for each in sessions}
    console = Console(width=160, markup=False, highlight=False)
    console.print(_table(results), *(f"{key}: {each}" for key, each in hardware.items()), sep="\n")
    if json_file:
        report = {"hardware": hardware, "models": results}
        json_file.write_text(json.dumps(report, indent=2, default=attrs.asdict))
    if failed:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(compare)
