"""The arguments with which a command names a model and its backends."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import typer

import armpy

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX or TFLite file.")]
BackendFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--backend",
        "-b",
        metavar="ID",
        help="A backend to use; repeat it in order of preference. Default: all, fastest first.",
    ),
]
OptionFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--option", metavar="ID.NAME=VALUE", help="A backend's option, as in GpuAcc.device=Mali."
    ),
]


def load_session(
    model: Path, backends: list[str] | None, options: list[str] | None
) -> armpy.Session:
    return armpy.load(model, backends or None, parse_options(options))


def parse_options(options: list[str] | None) -> dict[str, dict[str, str]]:
    by_backend: dict[str, dict[str, str]] = {}
    for option in options or ():
        parts = re.fullmatch(r"([^=]+)\.([^.=]+)=(.*)", option)
        if not parts:
            raise armpy.BackendError(
                f"--option takes ID.NAME=VALUE, as in GpuAcc.device=Mali, not {option!r}"
            )
        by_backend.setdefault(parts[1].casefold(), {})[parts[2]] = parts[3]
    return by_backend
