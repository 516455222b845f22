"""`armpy new-backend`."""

import re
import shlex
from importlib import resources
from pathlib import Path
from string import Template
from typing import Annotated

import typer

import armpy
from armpy_cli import terminal


def new_backend(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The backend's id, such as MyNpu.")],
    directory: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to create. Default: NAME.")
    ] = None,
) -> None:
    """Write an installable backend with one working layer."""
    if not re.fullmatch(r"(?=.{1,64}$)[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        raise armpy.InputError(
            f"{name!r} cannot name a backend: start with a letter, and use up to 64 ASCII letters "
            "and digits, with single hyphens or underscores between them"
        )
    if name.casefold() in (status.id.casefold() for status in armpy.backend_statuses()):
        raise armpy.InputError(f"there is already a backend {name!r}; choose another name")
    # The prefix keeps the package from hiding another, such as numpy or armpy's own.
    package = f"armpy_backend_{name.lower().replace('-', '_')}"
    fields = {"id": name, "package": package, "distribution": package.replace("_", "-")}
    files = {
        "pyproject.toml.in": "pyproject.toml",
        "README.md.in": "README.md",
        "backend.py.in": f"{package}/__init__.py",
    }
    folder = directory or Path(name)
    try:
        folder.mkdir(parents=True)
        (folder / package).mkdir()
        for template, path in files.items():
            text = (resources.files("armpy_cli") / "backend_template" / template).read_text("utf-8")
            (folder / path).write_text(Template(text).substitute(fields), encoding="utf-8")
    except FileExistsError:
        raise armpy.InputError(f"{folder} already exists, and is left as it is") from None
    except OSError as error:
        raise armpy.InputError(f"cannot create {folder}: {error.strerror}") from None
    terminal.say(f"Wrote {folder}. Install it, and test it:")
    terminal.say(f"  pip install -e {shlex.quote(str(folder.absolute()))}")
    terminal.say(f"  armpy layer-tests --backend {name}")
