"""`armpy run`."""

from __future__ import annotations

import statistics
import time
import timeit
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import armpy
from armpy_cli import terminal
from armpy_cli.archive import check_destination, save_archive
from armpy_cli.images import ImageRecipe, parse_channel_values
from armpy_cli.inputs import read_inputs
from armpy_cli.labels import read_labels
from armpy_cli.loading import BackendFlags, ModelArgument, OptionFlags, load_session
from armpy_cli.results import show_results


def run(
    model: ModelArgument,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", "-i", metavar="[NAME=]FILE", help="A .npy file or an image for each input."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.npz", help="Save the outputs, keyed by name."),
    ] = None,
    backends: BackendFlags = None,
    options: OptionFlags = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Show the K best classes. Default: 5.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Class names, one on each line.")
    ] = None,
    mean: Annotated[
        str | None, typer.Option(metavar="M[,M,M]", help="Subtract this from an image's pixels.")
    ] = None,
    std: Annotated[
        str | None, typer.Option(metavar="S[,S,S]", help="Then divide the pixels by this.")
    ] = None,
    white: Annotated[
        float | None,
        typer.Option(
            metavar="VALUE",
            help="A white pixel's value before that. Default: 1, or 255 if M or S is above 1.",
        ),
    ] = None,
    bgr: Annotated[bool, typer.Option("--bgr", help="Order an image's channels as BGR.")] = False,
    crop: Annotated[
        bool, typer.Option("--crop", help="Crop an image's centre instead of stretching it.")
    ] = False,
    repeat: Annotated[
        int, typer.Option(min=0, metavar="N", help="Time N more runs after the first.")
    ] = 1,
) -> None:
    """Run a model on arrays or images."""
    # What is cheap to check comes before the model, whose kernels may take long to compile.
    recipe = ImageRecipe(
        parse_channel_values("--mean", mean), parse_channel_values("--std", std), white, bgr, crop
    )
    class_names = read_labels(labels) if labels else None
    if output:
        check_destination(output)

    with terminal.showing_progress(f"loading {model.name}"):
        started = time.perf_counter()
        session = load_session(model, backends, options)
        times = [f"{time.perf_counter() - started:.2f} s to load"]
        arrays = read_inputs(inputs or [], session.inputs, recipe)
        started = time.perf_counter()
        outputs = session.run(arrays)
        times.append(f"{_milliseconds(time.perf_counter() - started)} for the first run")
    with session:
        if repeat:
            seconds = timeit.repeat(lambda: session.run(arrays), number=1, repeat=repeat)
            times.append(f"{_milliseconds(statistics.median(seconds))} a run after that")
        _show_devices(session)
    terminal.say(f"Time: {', '.join(times)}")
    if output:
        save_archive(output, outputs)
        terminal.say(f"Saved: {output}")
    show_results(outputs, session.outputs, top, class_names)


def _show_devices(session: armpy.Session) -> None:
    counts = Counter(layer.backend for layer in session.placement)
    for backend in session.backends:
        if counts[backend.id]:
            share = f"{counts[backend.id]} of {counts.total()} layers"
            terminal.say(f"Device: {backend.id} on {backend.device_name}, {share}")


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.2f} ms"
