"""`armpy convert`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import armpy
from armpy_cli import terminal
from armpy_cli.common_arguments import JsonFlag, ModelArgument, ShapeFlags, parse_shapes
from armpy_cli.outputs.files import check_destination, check_suffix


def convert(
    model: ModelArgument,
    destination: Annotated[
        Path | None, typer.Argument(metavar="[OUT.armpy]", help="Default: beside the model.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT.armpy", help="The same.")
    ] = None,
    shapes: ShapeFlags = None,
    values: Annotated[
        list[str] | None,
        typer.Option(
            "--value", metavar="NAME=JSON", help="The value of an input that sets an option."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Save a model as .armpy. Its free sizes stay free, and --shape gives examples of them.

    Example: armpy convert model.onnx -o model.armpy
    """
    from armpy.formats import saved  # the other commands start sooner without it

    if destination and output:
        raise typer.BadParameter("name the output once")
    path = destination or output or model.parent / f"{model.stem}.armpy"
    check_destination(path, model)
    check_suffix("convert", path, ".armpy")
    sets, fixed = _shape_sets(shapes or []), dict(map(_parse_value, values or ()))
    try:
        with terminal.showing_progress(f"converting {model.name}"):
            networks = saved.convert(model, path, sets, fixed)
    except armpy.InputError as error:
        error.add_note("--shape NAME=SIZES gives a shape, and --value NAME=JSON a value")
        raise
    size = path.stat().st_size
    if as_json:
        terminal.say_json({"file": str(path), "bytes": size, "shapes": networks})
        return
    terminal.say(f"Saved {path} ({size:,} bytes)")
    for each in networks:
        shown = ", ".join(f"{name} {list(shape)}" for name, shape in each.items())
        terminal.say(f"  with the example {shown}")


def _shape_sets(flags: list[str]) -> list[dict[str, Any]]:
    """The nth shape of each input makes the nth set. An input with one shape has it in all."""
    by_name: dict[str, list[Any]] = {}
    for flag in flags:
        [(name, shape)] = parse_shapes([flag]).items()
        by_name.setdefault(name, []).append(shape)
    count = max(map(len, by_name.values()), default=0)
    for name, shapes in by_name.items():
        if len(shapes) not in (1, count):
            raise armpy.InputError(f"give {name!r} one --shape or {count}, not {len(shapes)}")
    return [{name: x[n % len(x)] for name, x in by_name.items()} for n in range(count)]


def _parse_value(argument: str) -> tuple[str, Any]:
    name, _, text = argument.rpartition("=")
    try:
        return name, json.loads(text)
    except ValueError:
        raise armpy.InputError(
            f"--value takes NAME=JSON, as in rate=16000 or size=[2,3], not {argument!r}"
        ) from None
